//! Reads a Hugging Face `config.json` as published.

use std::cell::RefCell;

use serde_json::{Map, Value};

use super::families::family;
use super::vision::torchvision_model;
use super::{
    Activation, Architecture, Biases, Embedding, HeadKind, MlpKind, Model, NormKind, ResNet,
    Rotary, SlidingLayers, Transformer, Wiring,
};
use crate::{MAX_DIMENSION, MAX_LAYERS};

const HIDDEN: &[&str] = &["hidden_size", "n_embd", "d_model", "dim", "n_embed"];
const LAYERS: &[&str] = &["num_hidden_layers", "n_layer", "num_layers", "n_layers"];
const EXPERTS: &[&str] = &["num_local_experts", "num_experts", "n_routed_experts"];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    #[error("This is not valid JSON: {0}. Use the model's config.json, whole.")]
    NotJson(String),
    #[error(
        "This text is over 16 MiB, far more than any config.json. Check that it is the right file."
    )]
    TooLarge,
    #[error(
        "This JSON gives no hidden size and layer count. Use the model's config.json, or type its dimensions."
    )]
    NotAConfig,
    #[error("{key:?} in the config must be a whole number from 1 to {limit}.")]
    BadNumber { key: &'static str, limit: u64 },
    #[error("The torchvision model {0:?} is not covered. Its resnet and vit models are.")]
    UnknownVisionModel(String),
    #[error("There is no setting called {0:?}. `highwater estimate --help` lists them.")]
    UnknownSetting(String),
}

/// A config that notes which of its keys were read.
struct Keys<'a> {
    all: &'a Map<String, Value>,
    read: RefCell<Map<String, Value>>,
}

impl Keys<'_> {
    /// The first of these keys that is present.
    fn find(&self, names: &[&'static str]) -> Option<(&'static str, &Value)> {
        let (name, value) = names.iter().find_map(|name| Some((*name, self.all.get(*name)?)))?;
        self.read.borrow_mut().insert(name.to_owned(), value.clone());
        Some((name, value))
    }

    fn get(&self, names: &[&'static str]) -> Option<&Value> {
        self.find(names).map(|(_, value)| value)
    }

    fn has(&self, names: &[&'static str]) -> bool {
        self.get(names).is_some_and(|value| !value.is_null())
    }

    /// A null is None. A missing key is the default.
    fn optional(
        &self,
        names: &[&'static str],
        default: Option<u64>,
    ) -> Result<Option<u64>, ConfigError> {
        match self.find(names) {
            None => Ok(default),
            Some((_, Value::Null)) => Ok(None),
            Some((key, value)) => dimension(key, value).map(Some),
        }
    }

    fn number(&self, names: &[&'static str], default: u64) -> Result<u64, ConfigError> {
        Ok(self.optional(names, None)?.unwrap_or(default))
    }

    /// A dimension that no model can do without. Only a missing key is the default.
    fn required(&self, names: &[&'static str], default: u64) -> Result<u64, ConfigError> {
        self.find(names).map_or(Ok(default), |(key, value)| dimension(key, value))
    }

    fn numbers(&self, key: &'static str, default: [u64; 4]) -> Result<Vec<u64>, ConfigError> {
        match self.get(&[key]).and_then(Value::as_array) {
            Some(values) => values.iter().map(|value| dimension(key, value)).collect(),
            None => Ok(default.into()),
        }
    }

    fn flag(&self, names: &[&'static str], default: bool) -> bool {
        self.get(names).and_then(Value::as_bool).unwrap_or(default)
    }

    /// Whether a rate or a cap is in force.
    fn positive(&self, names: &[&'static str], default: bool) -> bool {
        self.get(names).map_or(default, |value| value.as_f64().is_some_and(|rate| rate > 0.0))
    }

    fn text(&self, names: &[&'static str]) -> Option<&str> {
        self.get(names)?.as_str()
    }

    fn class_name(&self) -> &str {
        self.get(&["architectures"]).and_then(|names| names.get(0)?.as_str()).unwrap_or_default()
    }

    fn classes(&self, default: u64) -> Result<u64, ConfigError> {
        let Some(labels) = self.all.get("id2label").and_then(Value::as_object) else {
            return self.number(&["num_labels"], default);
        };
        let count = labels.len().max(1) as u64;
        self.read.borrow_mut().insert("num_labels".to_owned(), count.into());
        Ok(count)
    }
}

fn dimension(key: &'static str, value: &Value) -> Result<u64, ConfigError> {
    let limit = if LAYERS.contains(&key) { MAX_LAYERS } else { MAX_DIMENSION };
    let whole = value.as_f64().filter(|it| it.fract() == 0.0 && (1.0..=limit as f64).contains(it));
    whole.map(|it| it as u64).ok_or(ConfigError::BadNumber { key, limit })
}

pub(crate) fn read_config(config: &Value) -> Result<Model, ConfigError> {
    Ok(read(config)?.0)
}

/// The config with only the keys that bear on memory: short enough for a URL.
pub(crate) fn essential_keys(config: &Value) -> Result<Value, ConfigError> {
    Ok(read(config)?.1)
}

fn read(config: &Value) -> Result<(Model, Value), ConfigError> {
    let outer = config.as_object().ok_or(ConfigError::NotAConfig)?;
    let nested = ["text_config", "llm_config", "language_config"]
        .into_iter()
        .find_map(|key| outer.get(key)?.as_object());
    let mut all = nested.unwrap_or(outer).clone();
    for inherited in ["model_type", "tie_word_embeddings"] {
        if let Some(value) = outer.get(inherited) {
            all.entry(inherited).or_insert_with(|| value.clone());
        }
    }
    let keys = Keys { all: &all, read: RefCell::default() };
    let mut approximations = Vec::new();
    let architecture = if let Some(name) = keys.text(&["torchvision"]) {
        torchvision_model(name).ok_or_else(|| ConfigError::UnknownVisionModel(name.to_owned()))?
    } else if keys.text(&["model_type"]) == Some("resnet") {
        Architecture::ResNet(read_resnet(&keys)?)
    } else {
        Architecture::Transformer(Box::new(read_transformer(&keys, &mut approximations)?))
    };
    let mut essential = Value::Object(keys.read.into_inner());
    if nested.is_some() {
        let note = "Only the language model is counted, without any image or audio encoder.";
        approximations.push(note.to_owned());
        essential = serde_json::json!({ "text_config": essential });
    }
    Ok((Model { architecture, approximations }, essential))
}

fn read_resnet(keys: &Keys) -> Result<ResNet, ConfigError> {
    let depths = keys.numbers("depths", [3, 4, 6, 3])?;
    if !(1..=MAX_LAYERS).contains(&depths.iter().sum()) {
        return Err(ConfigError::BadNumber { key: "depths", limit: MAX_LAYERS });
    }
    Ok(ResNet {
        stem_channels: keys.number(&["embedding_size"], 64)?,
        stages: depths
            .into_iter()
            .zip(keys.numbers("hidden_sizes", [256, 512, 1024, 2048])?)
            .collect(),
        bottleneck: keys.text(&["layer_type"]) != Some("basic"),
        classes: keys.classes(1000)?,
    })
}

/// Judges by the keys, which tell more about an architecture than its name does.
fn nearest_family(keys: &Keys, model_type: &str) -> &'static str {
    let named = [("gemma", "gemma3_text"), ("qwen3", "qwen3"), ("qwen", "qwen2"), ("phi3", "phi3")];
    if keys.has(EXPERTS) {
        "mixtral"
    } else if let Some((_, family)) = named.iter().find(|it| model_type.starts_with(it.0)) {
        family
    } else if keys.has(&["patch_size"]) {
        "vit"
    } else if keys.has(&["type_vocab_size"]) || model_type.contains("bert") {
        "bert"
    } else if keys.has(&["rms_norm_eps"]) || keys.text(&["hidden_act"]) == Some("silu") {
        "llama"
    } else if keys.has(&["rope_theta", "rope_parameters", "rotary_pct", "rotary_dim", "alibi"]) {
        "gpt_neox"
    } else {
        "gpt2"
    }
}

fn read_transformer(
    keys: &Keys,
    approximations: &mut Vec<String>,
) -> Result<Transformer, ConfigError> {
    let model_type = keys.text(&["model_type"]).unwrap_or_default();
    let mut base = family(model_type);
    if base.is_none() && keys.has(HIDDEN) && keys.has(LAYERS) {
        let nearest = nearest_family(keys, model_type);
        approximations.push(format!(
            "The model type {model_type:?} is not covered, so it is treated as {nearest}, the nearest family."
        ));
        base = family(nearest).map(|it| Transformer {
            kv_heads: None,
            head_dim: None,
            intermediate: None,
            ..it
        });
    }
    let mut it = base.ok_or(ConfigError::NotAConfig)?;
    read_dimensions(keys, &mut it)?;
    read_window(keys, &mut it)?;
    read_details(keys, &mut it);

    let class = keys.class_name();
    let bare_encoder = !it.causal && it.head == HeadKind::MaskedToken && class.ends_with("Model");
    if class.ends_with("Classification") || bare_encoder {
        it.head = HeadKind::Classes(keys.classes(2)?);
    }
    let covered =
        ["CausalLM", "LMHeadModel", "MaskedLM", "SequenceClassification", "ImageClassification"];
    if !class.is_empty() && !covered.iter().any(|suffix| class.ends_with(suffix)) {
        approximations
            .push(format!("The head of {class:?} is not covered, so a usual one stands in."));
    }
    if keys.flag(&["is_encoder_decoder"], false) {
        approximations.push("Only one stack of this encoder-decoder model is counted.".to_owned());
    }
    if keys.all.contains_key("quantization_config") {
        keys.read.borrow_mut().insert("quantization_config".to_owned(), Map::new().into());
        approximations.push(
            "The config's quantization is not applied. Choose 4-bit weights to come closer."
                .to_owned(),
        );
    }
    Ok(it)
}

fn read_dimensions(keys: &Keys, it: &mut Transformer) -> Result<(), ConfigError> {
    it.hidden = keys.required(HIDDEN, it.hidden)?;
    it.layers = keys.required(LAYERS, it.layers)?;
    it.heads =
        keys.required(&["num_attention_heads", "n_head", "num_heads", "n_heads"], it.heads)?;
    it.kv_heads = keys.optional(&["num_key_value_heads"], it.kv_heads)?;
    it.head_dim = keys.optional(&["head_dim"], it.head_dim)?;
    it.intermediate = keys.optional(
        &["moe_intermediate_size", "intermediate_size", "n_inner", "ffn_dim", "d_ff", "hidden_dim"],
        it.intermediate,
    )?;
    if !matches!(it.embedding, Embedding::Patches { .. }) {
        it.vocab = keys.required(&["vocab_size"], it.vocab)?;
    }
    it.max_positions =
        keys.number(&["max_position_embeddings", "n_positions", "block_size"], it.max_positions)?;
    if let MlpKind::Experts { count, per_token, .. } = &mut it.mlp {
        *count = keys.number(EXPERTS, *count)?;
        *per_token = keys.number(&["num_experts_per_tok"], *per_token)?;
    }
    match &mut it.embedding {
        Embedding::Bert { token_types } if keys.positive(&["type_vocab_size"], false) => {
            *token_types = keys.number(&["type_vocab_size"], *token_types)?;
        }
        Embedding::Patches { patch, channels, image } => {
            *patch = keys.number(&["patch_size"], *patch)?;
            *channels = keys.number(&["num_channels"], *channels)?;
            *image = keys.number(&["image_size"], *image)?;
        }
        _ => {}
    }
    Ok(())
}

fn read_window(keys: &Keys, it: &mut Transformer) -> Result<(), ConfigError> {
    let window = &mut it.window;
    match &mut window.layers {
        SlidingLayers::From(first) if keys.flag(&["use_sliding_window"], false) => {
            *first = keys.get(&["max_window_layers"]).and_then(Value::as_u64).unwrap_or(*first);
        }
        SlidingLayers::Never | SlidingLayers::From(_) => {
            window.tokens = None;
            return Ok(());
        }
        SlidingLayers::AllButEvery(period) => {
            *period = keys.number(&["sliding_window_pattern"], *period)?
        }
        SlidingLayers::All | SlidingLayers::Listed(_) => {}
    }
    window.tokens = keys.optional(&["sliding_window"], window.tokens)?;
    if let Some(types) = keys.get(&["layer_types"]).and_then(Value::as_array) {
        window.layers =
            SlidingLayers::Listed(types.iter().map(|it| it == "sliding_attention").collect());
    }
    Ok(())
}

fn read_details(keys: &Keys, it: &mut Transformer) {
    it.tied = keys.flag(&["tie_word_embeddings"], it.tied);
    it.caps_scores &= keys.positive(&["attn_logit_softcapping"], true);
    it.caps_logits = keys.positive(&["final_logit_softcapping"], it.caps_logits);
    if it.wiring == Wiring::Parallel && !keys.flag(&["use_parallel_residual"], true) {
        it.wiring = Wiring::Before;
    }
    if let Some(Rotary::Part(share)) = &mut it.rotary {
        let nested = keys.get(&["rope_parameters"]).and_then(|it| it.get("partial_rotary_factor"));
        let value = nested.or(keys.get(&["partial_rotary_factor", "rotary_pct"]));
        *share = value.and_then(Value::as_f64).unwrap_or(*share).clamp(0.0, 1.0);
    }
    it.activation = match keys.text(&["hidden_activation", "hidden_act", "activation_function"]) {
        None => it.activation,
        Some("gelu_new" | "gelu_fast" | "gelu_accurate" | "gelu_python") => {
            Activation::SpelledOutGelu
        }
        Some("quick_gelu") => Activation::QuickGelu,
        Some("relu") => Activation::Relu,
        Some("relu2") => Activation::SquaredRelu,
        Some(_) => Activation::Fused,
    };

    // Qwen2 has biases on queries, keys and values whatever its config says.
    if it.bias.qkv == it.bias.out {
        let bias = keys.flag(&["attention_bias"], it.bias.qkv);
        it.bias = Biases { qkv: keys.flag(&["qkv_bias"], bias), out: bias, ..it.bias };
    }
    it.bias.mlp = keys.flag(&["mlp_bias"], it.bias.mlp);
    if it.head == HeadKind::PlainNextToken && keys.flag(&["bias"], false) {
        it.bias = Biases { qkv: true, out: true, mlp: true };
        it.norm = NormKind::Layer { bias: true };
    }

    let dropout = &mut it.dropout;
    let shared = ["hidden_dropout_prob", "hidden_dropout", "dropout"];
    let rate = |own: &[&'static str], default| keys.positive(&[own, &shared].concat(), default);
    dropout.residual = rate(&["resid_pdrop"], dropout.residual);
    dropout.embedding = rate(&["embd_pdrop"], dropout.embedding);
    dropout.attention = keys.positive(
        &["attention_dropout", "attn_pdrop", "attention_probs_dropout_prob", "dropout"],
        dropout.attention,
    );
}
