"""Paulus's mixed objective, tuned as ours is: one rollout for both summaries, and ROUGE-L on tensors."""

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.pytorch.inputs import Inputs
from benchmarks.pytorch.models import Model
from benchmarks.pytorch.search import next_probabilities
from benchmarks.workloads import Job
from hsa_jax.text.words import plain_words
from hsa_jax.tokens import BREAK, PAD, RESERVED, START, STOP, UNKNOWN


class SelfCritical:
    def __init__(self, model: Model, job: Job, device: str) -> None:
        self.model, self.length = model, job.config.data.max_summary
        self.gamma = job.config.stages.self_critical.gamma
        words = [bool(plain_words(token)) for token in job.vocabulary.tokens[len(RESERVED) :]]
        reserved = [token == UNKNOWN for token in range(len(RESERVED))]
        self.is_word = torch.tensor([*reserved, *words, True], device=device)  # the last is for extended ids
        self.step = model.jit(next_probabilities)

    def loss(self, inputs: Inputs) -> Tensor:
        model = self.model
        states, initial = model.flat_memory(inputs)
        with torch.no_grad():
            summaries = self.roll_out(inputs.source, states, initial)
            rewards = self.rouge_l(summaries, inputs.target)
        # Untrained weights all but never stop, so the samples have no padding to leave out.
        sample = summaries[:, 0]
        sampled = (array.flatten(0, 1) for array in model.read(inputs.source, sample, states, initial, None))
        joined = map(
            torch.cat, zip(sampled, model.read_reference(inputs, states, initial, None), strict=True)
        )
        of_sample, of_reference = model.log_probs(*joined).tensor_split([sample.numel()])
        rl = (rewards[:, 1] - rewards[:, 0]) @ (of_sample.view_as(sample) * (sample != PAD)).sum(-1)
        return (self.gamma * rl - (1 - self.gamma) * of_reference.sum()) / len(of_reference)

    def roll_out(self, source: Tensor, states: Tensor, initial: Tensor) -> Tensor:
        """A sample and the greedy summary of each example."""
        model, rows = self.model, 2 * len(source)
        matrix = model.output_matrix()
        if torch.is_autocast_enabled(source.device.type):  # rounded once, and not at each step
            states, matrix = states.bfloat16(), matrix.bfloat16()
        h = initial.float().repeat_interleave(2, 0)
        c, temporal = torch.zeros_like(h), h.new_zeros(rows, source.shape[1])
        history = states.new_zeros(rows, self.length, h.shape[-1])
        token, tokens = source.new_full((rows,), START), []
        done = torch.zeros_like(token, dtype=torch.bool)
        for step in range(self.length):
            p, h, c, temporal = self.step(
                model, states, source, matrix, token, h, c, temporal, history[:, :step]
            )
            history[:, step] = h
            p[:, PAD : STOP + (step == 0)] = 0  # with UNKNOWN and START; no summary is empty
            p[:, BREAK].masked_fill_((token == START) | (token == BREAK), 0)
            # Inverting the running sum is many times faster than `multinomial`.
            running = p[0::2].cumsum(-1)
            drawn = torch.searchsorted(running, torch.rand_like(running[:, :1]) * running[:, -1:])[:, 0]
            token = torch.stack([drawn, p[1::2].max(-1).indices], 1).flatten().masked_fill(done, PAD)
            done = done | (token == STOP)
            tokens.append(token)
        return torch.stack(tokens, 1).view(len(source), 2, -1)

    def rouge_l(self, summaries: Tensor, reference: Tensor) -> Tensor:
        ours, theirs = (self.is_word[ids.clamp(max=self.model.size)] for ids in (summaries, reference))
        matches = (summaries[..., None] == reference[:, None, None]) & ours[..., None]
        table = torch.zeros_like(matches[:, :, 0], dtype=torch.int32)
        for row in matches.unbind(2):
            table = (
                torch.maximum(table, (functional.pad(table[..., :-1], (1, 0)) + 1) * row).cummax(-1).values
            )
        return 2 * table[..., -1] / (ours.sum(-1) + theirs.sum(-1, keepdim=True)).clamp(min=1)
