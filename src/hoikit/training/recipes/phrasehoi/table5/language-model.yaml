# Table 5: GPT-1's last hidden state.
extends: phrasehoi/hico-det-r50
phrases: {method: language-model}
