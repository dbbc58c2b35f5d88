"""List and download the files of a Hugging Face or ModelScope repository."""
