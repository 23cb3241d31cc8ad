"""What students might write: correct answers that differ from the lessons', and mistakes in them with their hints."""

IMPORTS = """\
import itertools, random, numpy as np, torch, torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
"""

CORRECT_ANSWERS = {
    "count_matrix": """
def count_matrix(clusters, classes, n_clusters, n_classes):
    counts = torch.zeros(n_clusters, n_classes)
    for i, j in zip(clusters, classes):
        counts[i, j] += 1
    return counts
""",
    "match": """
def match(gain):
    column_by_row = dict(zip(*linear_sum_assignment(-gain.numpy())))
    return np.array([column_by_row.get(row, -1) for row in range(len(gain))])
""",
    "clustering_accuracy": """
def clustering_accuracy(truth, clusters):
    counts = np.zeros((clusters.max() + 1, truth.max() + 1))
    np.add.at(counts, (clusters.numpy(), truth.numpy()), 1)
    return counts[linear_sum_assignment(-counts)].sum() / len(truth)
""",
    "sinkhorn": """
def sinkhorn(scores, epsilon=0.05, iterations=3, sizes=None):
    scores /= epsilon
    for _ in range(iterations):
        scores -= scores.logsumexp(-2, keepdim=True) - (0 if sizes is None else sizes.log())
        scores -= scores.logsumexp(-1, keepdim=True)
    return scores.exp()
""",
    "swapped_prediction": """
def swapped_prediction(logits, targets, temperature=0.1):
    log_g = F.log_softmax(logits / temperature, dim=3)
    pairs = [(u, v) for u in range(len(targets)) for v in range(len(logits)) if u != v]
    return sum(-(targets[u] * log_g[v]).sum(2).mean(1) for u, v in pairs) / len(pairs)
""",
    "cosine": """
def cosine(a, b):
    a = a / (a.norm(dim=-1, keepdim=True) + 1e-8)
    b = b / (b.norm(dim=-1, keepdim=True) + 1e-8)
    return torch.einsum("...id,jd->...ij", a, b)
""",
    "class_means": """
def class_means(features, labels, classes):
    return torch.stack([features[labels == c].sum(0) / max(1, (labels == c).sum()) for c in range(classes)])
""",
    "sample_per_class": """
def sample_per_class(labels, k):
    members = [[row for row, label in enumerate(labels) if label == c] for c in labels.unique()]
    return [row for rows in members for row in random.sample(rows, min(k, len(rows)))]
""",
    "similarity_matrix": """
def similarity_matrix(vectors):
    unit = vectors / vectors.norm(dim=1, keepdim=True)
    return unit @ unit.T
""",
    "semantic_scores": """
def semantic_scores(s, M, sharpen=0.0):
    if sharpen:
        weights = (s / sharpen).exp()
        s = weights / weights.sum(1, keepdim=True) / sharpen
    return F.softmax(s @ M, dim=1)
""",
    "joint": """
def joint(g, p):
    return (g[..., :, None] * p[..., None, :]).mean(-3)
""",
    "mutual_information": """
def mutual_information(P):
    def entropy(x):
        return -(x * (x + 1e-8).log()).sum(-1)
    return entropy(P.sum(-1)) + entropy(P.sum(-2)) - entropy(P.flatten(-2))
""",
    "mi_loss": """
def mi_loss(g, p):
    P = torch.einsum("...bi,...bj->...ij", g, p) / g.shape[-2]
    return -(P * (P / P.sum(-1, keepdim=True) / P.sum(-2, keepdim=True)).log()).sum((-1, -2)).mean()
""",
    "anchors": """
def anchors(p, k):
    return p.argsort(0)[-k:]
""",
    "anchor_counts": """
def anchor_counts(g, p, k):
    S = torch.zeros(g.shape[1], p.shape[1])
    for j in range(p.shape[1]):
        for b in p[:, j].argsort()[-k:]:
            S[g[b].argmax(), j] += 1
    return S
""",
    "pseudo_labels": """
def pseudo_labels(g, p, k=16):
    S = F.one_hot(g.argmax(1), g.shape[1])[p.argsort(0)[-k:]].sum(0).T
    name = dict(zip(*linear_sum_assignment(S, maximize=True)))
    return [name.get(cluster, -1) for cluster in g.argmax(1).tolist()]
""",
    "build_knn_graph": """
def build_knn_graph(features, neighbor_count):
    unit = F.normalize(features)
    adjacency = torch.zeros(len(unit), len(unit))
    for i, row in enumerate(unit @ unit.T):
        for j in row.argsort(descending=True)[1 : neighbor_count + 1]:
            adjacency[i, j] = adjacency[j, i] = 1
    return adjacency
""",
    "solve_label_propagation": """
def solve_label_propagation(adjacency, labels, weight):
    return (torch.diag(1 + weight * adjacency.sum(0)) - weight * adjacency).inverse() @ labels
""",
    "predict_held_out": """
def predict_held_out(kernel, targets, regularization):
    inverse = (kernel + regularization * torch.eye(len(kernel))).inverse()
    return targets - inverse @ targets / inverse.diag()[:, None]
""",
    "measure_auroc": """
def measure_auroc(scores, is_unknown):
    pairs = list(itertools.product(scores[is_unknown].tolist(), scores[~is_unknown].tolist()))
    return sum((a > b) + 0.5 * (a == b) for a, b in pairs) / len(pairs)
""",
    "measure_calibration_error": """
def measure_calibration_error(confidences, is_correct, bin_count):
    bins = np.digitize(confidences.numpy(), np.linspace(0, 1, bin_count + 1)[1:-1])
    errors = (is_correct.float() - confidences).numpy()
    return sum(abs(errors[bins == b].mean()) * (bins == b).mean() for b in set(bins))
""",
    "find_temperature": """
def find_temperature(logits, labels):
    low, high = 0.1, 10
    for _ in range(30):
        scale = (low + high) / 2
        slope = ((logits * scale).softmax(1) * logits).sum() - logits[range(len(labels)), labels].sum()
        low, high = (low, scale) if slope > 0 else (scale, high)
    return 1 / scale
""",
}

MISTAKES = {  # (original text, replacement, a part of the expected hint)
    "count_matrix": [
        ("return counts", "return counts.T", "transposed"),
        ("+= 1", "= 1", "past 1"),
        ("return counts", "return counts / counts.sum()", "fractions"),
        ("zeros(n_clusters, n_classes)", "zeros(clusters.max() + 1, classes.max() + 1)", "ids that occur"),
    ],
    "match": [
        ("-gain", "gain", "sign"),
        ("gain.numpy()", "(gain := gain.T).numpy()", "transposed"),
        ("column_by_row.get(row, -1)", "gain[row].argmax()", "share one"),
    ],
    "clustering_accuracy": [
        ("counts[linear_sum_assignment(-counts)].sum()", "counts.trace()", "plain accuracy"),
        ("counts[linear_sum_assignment(-counts)]", "counts.max(1)", "purity"),
        (" / len(truth)", "", "Divide"),
    ],
    "sinkhorn": [
        ("/= epsilon", "/= -epsilon", "sign"),
        ("/= epsilon", "/= 1", "epsilon"),
        ("logsumexp(-2,", "logsumexp(-1,", "plain softmax"),
        ("scores.logsumexp(-2, keepdim=True)", "scores.exp().sum(-2, keepdim=True).log()", "overflows"),
        ("sizes.log()", "0", "sizes"),
    ],
    "swapped_prediction": [
        ("dim=3", "dim=2", "wrong axis"),
        ("sum(-(", "sum((", "sign"),
        ("u != v", "u == v", "Nothing is swapped"),
        (" / len(pairs)", "", "Average"),
        ("log_g[v]", "log_g[v].detach()", "No gradient"),
    ],
    "cosine": [
        ("dim=-1", "dim=-2", "wrong axis"),
        ("+ 1e-8", "* 0 + 1", "not normalized"),
        ("->...ij", "->...ji", "transposed"),
        (" + 1e-8", "", "NaN"),
    ],
    "class_means": [
        (" / max(1, (labels == c).sum())", "", "sums"),
        ("max(1, ", "(", "NaN"),
        ("range(classes)", "labels.unique()", "left out"),
    ],
    "sample_per_class": [
        ("random.sample(rows, min(k, len(rows)))", "rows[:k]", "at random"),
        ("random.sample(rows, min(k, len(rows)))", "random.choices(rows, k=k)", "replacement"),
        ("min(k, len(rows))", "k", "ValueError"),
    ],
    "similarity_matrix": [
        ("unit @ unit.T", "vectors @ vectors.T", "not normalized"),
        ("dim=1", "dim=0", "wrong axis"),
        ("return ", "return 1 - ", "distances"),
    ],
    "semantic_scores": [
        ("dim=1)", "dim=0)", "wrong axis"),
        ("True) / sharpen", "True)", "temperature too"),
        ("F.softmax(s @ M, dim=1)", "s @ M", "softmax is missing"),
    ],
    "joint": [
        (".mean(", ".sum(", "not normalized"),
        (".mean(-3)", ".mean(-3).mT", "transposed"),
        (".mean(-3)", ".mean(0)", "shape"),
    ],
    "mutual_information": [
        ("return -(", "return (", "sign"),
        (".log()", ".log2()", "bits"),
        (" + 1e-8", "", "NaN"),
        ("(x * (x + 1e-8).log())", "torch.where(x > 0, x * x.log(), 0)", "gradient is not"),
    ],
    "mi_loss": [
        ("return -", "return ", "sign"),
        (" / g.shape[-2]", "", "not normalized"),
        (".mean()", ".sum()", "Average"),
        (".mean()", ".mean().item()", "No gradient"),
    ],
    "anchors": [
        ("[-k:]", "[:k]", "least likely"),
        ("[-k:]", "[-k:].T", "transposed"),
        ("argsort(0)[-k:]", "topk(k, dim=1).indices", "wrong axis"),
    ],
    "anchor_counts": [
        ("return S", "return S.T", "transposed"),
        ("+= 1", "= 1", "past 1"),
        ("p[:, j].argsort()[-k:]", "(p.argmax(1) == j).nonzero()", "Every image votes"),
    ],
    "pseudo_labels": [
        (".sum(0).T", ".sum(0)", "transposed"),
        ("maximize=True", "maximize=False", "sign"),
        ("name.get(cluster, -1)", "S[cluster].argmax()", "most frequent"),
    ],
    "build_knn_graph": [
        (" = adjacency[j, i] = 1", " = 1", "directed"),
        ("[1 : neighbor_count + 1]", "[:neighbor_count]", "own nearest"),
        ("adjacency[i, j] = adjacency[j, i] = 1", "adjacency[i, j] += 1; adjacency[j, i] += 1", "weight 2"),
    ],
    "solve_label_propagation": [
        ("weight *", "2 * weight *", "doubled"),
        ("weight *", "", "ignored"),
        ("1 + weight * adjacency.sum(0)", "torch.ones(len(labels))", "degrees are missing"),
    ],
    "predict_held_out": [
        ("/ inverse.diag()[:, None]", "* regularization", "in-sample"),
        ("targets - inverse", "inverse", "residuals"),
        ("regularization * ", "", "ignored"),
    ],
    "measure_auroc": [("a > b", "a < b", "reversed"), ("0.5 *", "0 *", "losses"), ("0.5 *", "1 *", "wins")],
    "measure_calibration_error": [
        ("(bins == b).mean()", "1 / len(set(bins))", "count equally"),
        ("abs(errors[bins == b].mean())", "abs(errors[bins == b]).mean()", "each sample"),
        ("set(bins)", "range(bin_count)", "NaN"),
    ],
    "find_temperature": [("1 / scale", "scale", "inverse"), ("1 / scale", "-np.log(scale)", "logarithm")],
}


def define_function(source, name):
    namespace = {}
    exec(IMPORTS + source, namespace)
    return namespace[name]
