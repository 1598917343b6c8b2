"""PhraseHOI (Li et al., 2022), on its baseline HOI Transformer (Zou et al., 2021)."""
