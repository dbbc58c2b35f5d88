"""Pass each distinct prefix through a model once. GRPO repeats a prompt for every sample, and prompts begin alike."""

from dataclasses import dataclass

import torch

# In these, tokens meet in attention alone. The tests compare each with its ordinary forward pass.
MODEL_TYPES = ("gemma3_text", "granite", "llama", "mistral", "olmo2", "phi3", "qwen2", "qwen3", "qwen3_moe", "smollm3")


@dataclass(frozen=True)
class PrefixTree:
    """A node is a token after one particular prefix. The model sees the nodes as one sequence."""

    tokens: torch.Tensor
    positions: torch.Tensor
    paths: torch.Tensor
    """For each sequence, its nodes; padded on the right with node 0."""
    places: torch.Tensor
    """For each node, where it first stands in the flattened `paths`."""

    @classmethod
    def of(cls, sequences: list[list[int]]) -> "PrefixTree":
        width = max(map(len, sequences))
        children: dict[tuple[int, int], int] = {}
        paths = [0] * (len(sequences) * width)
        first_places: list[int] = []
        for row, sequence in enumerate(sequences):
            node = -1
            for place, token in enumerate(sequence, row * width):
                paths[place] = node = children.setdefault((node, token), len(children))
                if node == len(first_places):
                    first_places.append(place)
        tokens, places = torch.tensor([token for _, token in children]), torch.tensor(first_places)
        return cls(tokens, places % width, torch.tensor(paths).view(-1, width), places)

    def to_sequences(self, nodes: torch.Tensor) -> torch.Tensor:
        return nodes.index_select(0, self.paths.flatten()).unflatten(0, self.paths.shape)

    def to_nodes(self, sequences: torch.Tensor) -> torch.Tensor:
        return sequences.flatten(0, 1).index_select(0, self.places)

    def model_inputs(self) -> dict[str, object]:
        return {
            "input_ids": self.tokens[None],
            "position_ids": self.positions[None],
            "attention_mask": torch.empty(0, 0, 0, 0),  # given four dimensions, transformers builds no mask
            "prefix_tree": self,
        }
