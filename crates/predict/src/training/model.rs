//! The shape of a dense decoder-only transformer.

use std::str::FromStr;

use berth_core::words::{one_of, squeezed};
use serde::Serialize;

use super::{in_range, spelled};
use crate::InputError;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Model {
    pub layers: u32,
    pub hidden: u32,
    pub ffn: u32,
    pub mlp: Mlp,
    pub heads: u32,
    pub kv_heads: u32,
    pub head_dim: u32,
    pub vocab: u32,
    /// Whether the output layer has the embedding's weights.
    pub tied_embeddings: bool,
    pub window: Option<Window>,
    /// The length of sequence that it is trained on, unless a job says otherwise.
    #[serde(skip)]
    pub usual_sequence: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mlp {
    /// Two matrices, as with GELU.
    Plain,
    /// Three, as with SwiGLU.
    Gated,
}

/// In `layers` of the layers, attention looks back only so many tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Window {
    pub tokens: u32,
    pub layers: u32,
}

const fn gpt(layers: u32, hidden: u32, heads: u32) -> Model {
    Model {
        layers,
        hidden,
        ffn: 4 * hidden,
        mlp: Mlp::Plain,
        heads,
        kv_heads: heads,
        head_dim: hidden / heads,
        vocab: 51_200,
        tied_embeddings: true,
        window: None,
        usual_sequence: 2048,
    }
}

const fn llama(layers: u32, hidden: u32, ffn: u32, [heads, kv_heads]: [u32; 2]) -> Model {
    Model {
        ffn,
        mlp: Mlp::Gated,
        kv_heads,
        vocab: 128_256,
        tied_embeddings: false,
        usual_sequence: 8192,
        ..gpt(layers, hidden, heads)
    }
}

const fn llama2(layers: u32, hidden: u32, ffn: u32, heads: [u32; 2]) -> Model {
    Model { vocab: 32_000, usual_sequence: 4096, ..llama(layers, hidden, ffn, heads) }
}

const fn qwen(layers: u32, hidden: u32, ffn: u32, heads: [u32; 2]) -> Model {
    Model { vocab: 152_064, usual_sequence: 4096, ..llama(layers, hidden, ffn, heads) }
}

impl Model {
    pub const PRESETS: [(&str, Self); 17] = [
        ("gpt2-1.5b", Self { vocab: 50_257, usual_sequence: 1024, ..gpt(48, 1600, 25) }),
        ("gpt3-6.7b", gpt(32, 4096, 32)),
        ("gpt3-13b", gpt(40, 5120, 40)),
        ("gpt3-175b", gpt(96, 12_288, 96)),
        ("megatron-22b", gpt(48, 6144, 64)),
        ("megatron-530b", gpt(105, 20_480, 128)),
        ("megatron-1t", gpt(128, 25_600, 160)),
        ("llama2-7b", llama2(32, 4096, 11_008, [32, 32])),
        ("llama2-13b", llama2(40, 5120, 13_824, [40, 40])),
        ("llama2-70b", llama2(80, 8192, 28_672, [64, 8])),
        ("llama3-8b", llama(32, 4096, 14_336, [32, 8])),
        ("llama3-70b", llama(80, 8192, 28_672, [64, 8])),
        ("llama3-405b", llama(126, 16_384, 53_248, [128, 8])),
        (
            "mistral-7b",
            Self {
                vocab: 32_000,
                window: Some(Window { tokens: 4096, layers: 32 }),
                ..llama(32, 4096, 14_336, [32, 8])
            },
        ),
        ("qwen2.5-7b", qwen(28, 3584, 18_944, [28, 4])),
        ("qwen2.5-32b", qwen(64, 5120, 27_648, [40, 8])),
        ("qwen2.5-72b", qwen(80, 8192, 29_568, [64, 8])),
    ];

    /// Refuses sizes that no model has, which keeps the arithmetic finite and the search short.
    pub fn checked(self) -> Result<Self, InputError> {
        in_range("the number of layers", self.layers, 1024)?;
        in_range("the hidden size", self.hidden, 1 << 20)?;
        in_range("the feed-forward size", self.ffn, 1 << 22)?;
        in_range("the number of heads", self.heads, self.hidden)?;
        in_range("the number of key-value heads", self.kv_heads, self.heads)?;
        in_range("the size of a head", self.head_dim, 1 << 20)?;
        in_range("the vocabulary", self.vocab, 1 << 24)?;
        Ok(self)
    }

    /// Without biases and norms, which are under a thousandth of any large model.
    pub fn parameters(&self) -> f64 {
        let tables = if self.tied_embeddings { 1.0 } else { 2.0 };
        f64::from(self.layers) * self.layer_parameters() + tables * self.embedding_parameters()
    }

    /// Forward and backward. As is usual for MFU, attention counts as if nothing were masked.
    pub fn flops_per_token(&self, sequence: u32) -> f64 {
        let attention = 4.0 * self.keys_seen(sequence) * self.query_width();
        let layer = self.layer_parameters() + attention;
        6.0 * (f64::from(self.layers) * layer + self.embedding_parameters())
    }

    /// How many tokens a token attends to, on average over tokens and layers.
    pub(super) fn keys_seen(&self, sequence: u32) -> f64 {
        let length = f64::from(sequence);
        let Some(Window { tokens, layers }) = self.window else { return length / 2.0 };
        let out_of_reach = f64::from(sequence.saturating_sub(tokens)).powi(2) / (2.0 * length);
        length / 2.0 - out_of_reach * f64::from(layers) / f64::from(self.layers)
    }

    pub(super) fn layer_parameters(&self) -> f64 {
        let attention = 2.0 * (self.query_width() + self.key_width());
        f64::from(self.hidden) * (attention + self.mlp_width() + f64::from(self.ffn))
    }

    pub(super) fn embedding_parameters(&self) -> f64 {
        f64::from(self.vocab) * f64::from(self.hidden)
    }

    pub(super) fn query_width(&self) -> f64 {
        f64::from(self.heads) * f64::from(self.head_dim)
    }

    pub(super) fn key_width(&self) -> f64 {
        f64::from(self.kv_heads) * f64::from(self.head_dim)
    }

    /// Of what goes into the activation function.
    pub(super) fn mlp_width(&self) -> f64 {
        f64::from(self.ffn) * if self.mlp == Mlp::Gated { 2.0 } else { 1.0 }
    }
}

/// The name of a preset. Llama 3.1 and 3.3 have the shapes of Llama 3.
impl FromStr for Model {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let lower = text.to_lowercase();
        let name = squeezed(&lower.replace("3.1-", "3-").replace("3.3-", "3-"));
        let found = Self::PRESETS.iter().find(|(preset, _)| squeezed(preset) == name);
        found.map(|(_, model)| *model).ok_or_else(|| {
            let presets = one_of(Self::PRESETS.map(|(name, _)| name));
            InputError(format!("there is no preset {text:?}; choose {presets}"))
        })
    }
}

impl FromStr for Mlp {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let plain: &[&str] = &["gelu", "relu", "relu2", "squared-relu", "gelu-new", "plain"];
        let gated: &[&str] = &["swiglu", "geglu", "reglu", "glu", "silu", "gated", "gated-gelu"];
        spelled(text, &[(Self::Plain, plain), (Self::Gated, gated)])
    }
}
