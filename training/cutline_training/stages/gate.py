"""Fits the gate of a fine-tuned model, which leaves all other photos to the base decoder."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional as F

from cutline_training.data.examples import Example
from cutline_training.data.labels import LabelMatcher, find_label_sets
from cutline_training.decoders.base import Features
from cutline_training.decoders.gated import Gate, GatedDecoder, split_decoder
from cutline_training.decoders.registry import load_bundle_decoder
from cutline_training.features.extractor import View, create_views
from cutline_training.stages.context import GateFit, TrainingContext

RIDGE = 0.03
MAX_KEYS = 4096  # the kernel matrix is inverted
OFFSET_SCALE = 3.0  # of a class mean's distance from the overall mean
MIN_LABEL_SCORE = 0.5  # the mean leave-one-out score of a label that the image predicts
FINE_LABEL_TOLERANCE = 0.75  # finer labels must keep this fraction of the best set's mean score
TYPICAL_QUANTILE, TYPICAL_FRACTION = 0.1, 0.85  # of the leave-one-out scores, for the threshold


def fit_stage(context: TrainingContext) -> None:
    """Runs first: the tuned decoder trains on the gate's offset embeddings."""
    recipe, corpus, dataset = context.recipe, context.corpus, context.dataset
    # The base decoder cannot read a retrained encoder, and text-only scenes have no gate keys.
    if not (context.base and recipe.gate.enabled) or context.model.encoder or corpus.text:
        return
    examples = sorted(corpus.train, key=lambda example: example.digest)[:MAX_KEYS]  # at random
    embeddings = context.store.compute_embeddings(create_views(examples))
    matcher, labels = select_labels(
        find_label_sets(corpus.train + corpus.val), examples, embeddings
    )
    classes = sorted(set(labels))
    targets = torch.tensor(list(map(classes.index, labels)))
    gate, scores = fit_gate(embeddings, F.one_hot(targets), recipe.gate.min_score)
    best_scores, predictions = scores.max(1)
    outcomes = [
        (classes[target], classes[prediction] if score > gate.threshold else None)
        for target, prediction, score in zip(targets, predictions, best_scores, strict=True)
    ]

    def load_offset_features(views: Sequence[View]) -> Features:
        features = dataset.load_features(views)
        return features | {"embedding": gate(features["embedding"])[1]}

    context.gate = GateFit(gate, matcher, outcomes)
    context.dataset = replace(dataset, load_features=load_offset_features)
    context.sections |= {"gate"}


def combine_stage(context: TrainingContext) -> None:
    """Runs last: puts the base model's decoders beside the tuned one."""
    if context.gate and context.base:
        stored = load_bundle_decoder(context.base, context.store.get_shapes())
        decoders, gates = split_decoder(stored)
        decoders, gates = [*decoders, context.model.cpu().decoder], [*gates, context.gate.module]
        context.model.decoder = GatedDecoder(decoders, gates)


def select_labels(
    label_sets: Sequence[list[str]], examples: Sequence[Example], embeddings: Tensor
) -> tuple[LabelMatcher, list[str]]:
    """Keeps the labels that the images can predict. Also returns each example's best label, or "".

    Several wordings for one product, or a place name beside it, must not split its class.
    """
    candidates = []
    for labels in label_sets:
        matcher = LabelMatcher(labels)
        matches = [matcher.match_labels(*example.captions) for example in examples]
        targets = torch.tensor([[label in match for label in labels] for match in matches])
        scores = (fit_gate(embeddings, targets, 0)[1] * targets).sum(0) / targets.sum(0).clamp(
            min=1
        )
        by_label = dict(zip(labels, scores.tolist(), strict=True))
        best = [max(sorted(match), key=by_label.__getitem__, default="") for match in matches]
        kept = {label for label in labels if by_label[label] >= MIN_LABEL_SCORE} | set(best) - {""}
        candidates.append((sum(max(0, by_label.get(label, 0)) for label in best), kept, best))
    for total, kept, best in candidates:
        if total >= FINE_LABEL_TOLERANCE * max(candidate[0] for candidate in candidates):
            return LabelMatcher(kept), best
    return LabelMatcher([]), [""] * len(examples)


def fit_gate(embeddings: Tensor, targets: Tensor, min_score: float) -> tuple[Gate, Tensor]:
    """`targets` (photos, classes) are 0 or 1. Also returns the leave-one-out scores."""
    gate, one_hot = Gate(len(targets), targets.shape[1], embeddings.shape[1]), targets.double()
    distances = torch.pdist(embeddings)
    bandwidth = distances.median().clamp(min=0.2) if len(distances) else torch.tensor(0.5)
    gate.scale.copy_((1 / bandwidth).half())  # bundles store float16
    gate.center.copy_(embeddings.mean(0).half())
    gate.keys.copy_(((embeddings - gate.center) * gate.scale).half())
    inverse = (gate.compute_kernel(embeddings).double() + RIDGE * torch.eye(len(targets))).inverse()
    gate.coefficients.copy_(coefficients := inverse @ one_hot)
    scores = (one_hot - coefficients / inverse.diag()[:, None]).float()
    typical_score = float(scores.amax(1).quantile(TYPICAL_QUANTILE))
    gate.threshold.fill_(max(min_score, TYPICAL_FRACTION * typical_score))
    means = (one_hot / one_hot.sum(0).clamp(min=1)).T.float() @ embeddings
    gate.offsets.copy_(OFFSET_SCALE * (means - gate.center))
    return gate, scores
