include: "workflow/jumar.smk"
