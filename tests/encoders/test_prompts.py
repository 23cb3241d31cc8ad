import torch

from sncd_nb.encoders.prompts import encode_class_names


def test_prompts_hold_name_description_and_context():
    prompts = []

    def record_prompts(texts):
        prompts.extend(texts)
        return torch.ones(len(texts), 2)

    encode_class_names(record_prompts, ["maple_tree", "Cat"], "outdoors", {"Cat": "a pet"})
    assert prompts[::4] == ["a photo of a maple tree, outdoors.", "a photo of a cat, a pet, outdoors."]


def test_class_embedding_is_normalized_mean_of_its_prompts():
    embeddings = encode_class_names(lambda texts: torch.eye(len(texts)), ["cat", "dog"])
    assert embeddings.tolist() == [[0.5] * 4 + [0] * 4, [0] * 4 + [0.5] * 4]
