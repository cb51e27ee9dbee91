"""Paulus, Xiong and Socher (2017): the flat encoder under the decoder with intra-attention."""

from hsa_jax.models.flat import Flat
from hsa_jax.models.intra_decoder import IntraDecoder


class Paulus(Flat):
    decoder_type = IntraDecoder
