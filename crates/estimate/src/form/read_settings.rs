//! Reads how the model is run. A setting that does not apply to it is not read.

use highwater_terms::format_count;

use super::reader::Reader;
use super::{Field, Subject};
use crate::MAX_DIMENSION;
use crate::model::{Embedding, HeadKind, Model, Transformer};
use crate::settings::{
    Kernel, Lora, LoraTargets, Loss, Mode, Offload, Optimizer, Precision, Settings, Strategy,
    Tuning,
};
use crate::size::Load;

const MAX_GPUS: u64 = 1 << 20;

pub(super) fn read_settings(reader: &mut Reader, subject: &Subject) -> Settings {
    let training = reader.listed(Field::Mode, Mode::Train) == Mode::Train;
    let batch = reader.count(Field::Batch, 4, 1..=MAX_DIMENSION);
    let (seq, image_side) = read_length(reader, subject);
    let mut settings = Settings {
        load: Load { batch, seq },
        image_side,
        training,
        precision: reader.listed(Field::Precision, Precision::Bf16),
        optimizer: if training {
            reader.listed(Field::Optimizer, Optimizer::AdamwForeach)
        } else {
            Optimizer::None
        },
        attention: Kernel::Sdpa,
        checkpointing: false,
        accumulation: 1,
        lora: None,
        four_bit: false,
        loss: Loss::Labels,
        use_cache: false,
        keep_outputs: false,
        logits_to_keep: 0,
        strategy: Strategy::Ddp,
        gpus: 1,
        offload: Offload::None,
        tensor_parallel: 1,
        pipeline_parallel: 1,
    };
    if training || subject.model().is_some() {
        read_data_parallelism(reader, &mut settings);
    }
    let Some(model) = subject.model() else { return settings };
    if let Some(spec) = model.transformer() {
        read_attention(reader, spec, &mut settings);
        read_tuning(reader, &mut settings);
        read_model_parallelism(reader, spec, &mut settings);
    }
    read_loop(reader, model, &mut settings);
    list_unchecked(reader, model, &settings);
    settings
}

/// What no reference has checked, besides the choices that say so themselves.
fn list_unchecked(reader: &mut Reader, model: &Model, settings: &Settings) {
    let counts = [
        (Field::TensorParallel, settings.tensor_parallel),
        (Field::PipelineParallel, settings.pipeline_parallel),
    ];
    let in_use = counts.into_iter().filter(|(_, count)| *count > 1);
    reader.derived.extend(in_use.map(|(field, count)| format!("{}: {count}", field.label())));
    if settings.strategy == Strategy::Fsdp {
        // Master weights are traced as FSDP keeps them, and in no other form.
        reader.derived.retain(|setting| !setting.starts_with(Field::Precision.label()));
        if settings.gpus == 1 || settings.four_bit || model.language_model().is_none() {
            reader
                .derived
                .push("FSDP on one GPU, on 4-bit weights or on a vision model".to_owned());
        }
    }
    let is_adapted =
        settings.checkpointing || settings.lora.is_some() || settings.attention == Kernel::Eager;
    let other = match model.language_model() {
        Some(spec) if matches!(spec.head, HeadKind::Classes(_)) => {
            "A classification head on a language model"
        }
        None if is_adapted => "Checkpointing, LoRA or eager attention on a vision model",
        _ => return,
    };
    reader.derived.push(other.to_owned());
}

/// The tokens in a sequence, and the side of an image.
fn read_length(reader: &mut Reader, subject: &Subject) -> (u64, u64) {
    let spec = subject.model().and_then(Model::transformer);
    if subject.reads_text() {
        let limit = spec.map_or(MAX_DIMENSION, |spec| spec.max_positions);
        let seq = reader.count(Field::Seq, limit.min(1024), 1..=MAX_DIMENSION);
        if seq > limit {
            let fact = format!("This model is made for at most {} tokens.", format_count(limit));
            if spec.is_some_and(Transformer::has_position_table) {
                reader.refuse(Field::Seq, format!("{fact} Shorten the sequence, or raise that limit in the model's dimensions."));
            } else {
                reader.notes.push(fact);
            }
        }
        return (seq, 0);
    }
    let (patch, usual_side) = match spec.map(|spec| spec.embedding) {
        Some(Embedding::Patches { patch, image, .. }) => (Some(patch), image),
        _ => (None, 224),
    };
    let side = reader.count(Field::Seq, usual_side, 1..=1 << 16);
    reader.relabel_last("Image side");
    let Some(patch) = patch else {
        reader.notes.push(
            "cuDNN's workspaces for convolutions are not counted, so this is a lower bound."
                .to_owned(),
        );
        return (1, side);
    };
    if !side.is_multiple_of(patch) {
        reader.refuse(Field::Seq, format!("Must be a multiple of the patch size, {patch}."));
    }
    ((side / patch).pow(2) + 1, side)
}

fn read_attention(reader: &mut Reader, spec: &Transformer, settings: &mut Settings) {
    settings.attention = reader
        .listed(Field::Attention, if spec.caps_scores { Kernel::Eager } else { Kernel::Sdpa });
    if settings.attention == Kernel::Sdpa && spec.caps_scores {
        reader.notes.push(
            "SDPA cannot cap attention scores as this model does, so eager attention is assumed."
                .to_owned(),
        );
        settings.attention = Kernel::Eager;
    }
    if settings.attention == Kernel::Flash && settings.precision == Precision::Fp32 {
        reader.refuse(
            Field::Attention,
            "FlashAttention needs 16 bits. Choose SDPA, or another precision.",
        );
    }
}

fn read_tuning(reader: &mut Reader, settings: &mut Settings) {
    let has_rank = reader.typed(Field::LoraRank).is_some_and(|rank| rank != "0");
    let tuning = reader.listed(Field::Tuning, if has_rank { Tuning::Lora } else { Tuning::Full });
    settings.four_bit = matches!(tuning, Tuning::Qlora | Tuning::FourBit);
    if tuning == Tuning::FourBit && settings.training {
        reader.refuse(Field::Tuning, "4-bit weights cannot be trained. Choose QLoRA.");
    }
    if tuning == Tuning::Qlora && !settings.training {
        reader.derived.push("4-bit weights in inference".to_owned());
    }
    if matches!(tuning, Tuning::Lora | Tuning::Qlora) {
        let rank = reader.count(Field::LoraRank, 16, 1..=1 << 16);
        let targets = reader.parse(Field::LoraTargets, "default", |text| Ok(parse_targets(text)));
        settings.lora = Some(Lora { rank, targets: targets.unwrap_or(LoraTargets::Usual) });
    }
}

/// Takes a list as it is typed, or as it is copied from Python.
fn parse_targets(text: &str) -> LoraTargets {
    let names: Vec<_> = text
        .split(|it: char| it.is_whitespace() || ",;[]\"'".contains(it))
        .filter(|it| !it.is_empty())
        .collect();
    match names[..] {
        [] | ["default"] => LoraTargets::Usual,
        ["all-linear" | "all_linear" | "all"] => LoraTargets::AllLinear,
        _ => LoraTargets::Named(names.into_iter().map(str::to_owned).collect()),
    }
}

fn read_data_parallelism(reader: &mut Reader, settings: &mut Settings) {
    settings.gpus = reader.count(Field::Gpus, 1, 1..=MAX_GPUS);
    settings.strategy = reader.listed(Field::Strategy, Strategy::Ddp);
    settings.offload = reader.listed(Field::Offload, Offload::None);
    let message = match (settings.offload, settings.strategy) {
        (Offload::None, _) => return,
        (_, Strategy::Ddp) => {
            "Offloading needs ZeRO or FSDP. Choose one as the sharding, even on one GPU."
        }
        (Offload::All, Strategy::Zero1 | Strategy::Zero2) => {
            "Only ZeRO stage 3 and FSDP can offload weights."
        }
        (Offload::Optimizer, Strategy::Fsdp) => {
            "FSDP offloads the optimizer and the weights together. Choose both."
        }
        _ => return,
    };
    reader.refuse(Field::Offload, message);
}

fn read_model_parallelism(reader: &mut Reader, spec: &Transformer, settings: &mut Settings) {
    settings.tensor_parallel = reader.count(Field::TensorParallel, 1, 1..=MAX_GPUS);
    if !spec.heads.is_multiple_of(settings.tensor_parallel) {
        reader.refuse(Field::TensorParallel, format!("Must divide the {} heads.", spec.heads));
    }
    settings.pipeline_parallel = reader.count(Field::PipelineParallel, 1, 1..=spec.layers);
}

fn read_loop(reader: &mut Reader, model: &Model, settings: &mut Settings) {
    let training = settings.training;
    let has_vocabulary =
        model.transformer().is_some_and(|spec| !matches!(spec.head, HeadKind::Classes(_)));
    if training {
        settings.checkpointing = reader.flag(Field::Checkpointing, false);
        settings.accumulation =
            reader.count(Field::Accumulation, settings.pipeline_parallel, 1..=MAX_DIMENSION);
        if has_vocabulary {
            settings.loss = reader.listed(Field::Loss, Loss::Labels);
        }
    }
    if model.is_decoder() {
        settings.use_cache = reader.flag(Field::UseCache, !training);
        if has_vocabulary && !training {
            settings.logits_to_keep = reader.count(Field::LogitsToKeep, 1, 0..=MAX_DIMENSION);
        }
    }
    settings.keep_outputs = reader.flag(Field::KeepOutputs, training);
}
