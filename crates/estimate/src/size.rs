//! Sizes that remember which dimensions they are a product of.
//!
//! That lets one traced step be evaluated at any batch size and length, and lets each term of the
//! answer print its own formula. Values are `f64`: exact up to 2^53, and unable to overflow.

use std::ops::Mul;

/// A named dimension, in the order that formulas list them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Symbol {
    Batch,
    Heads,
    KvHeads,
    Seq,
    ExpertsPerToken,
    Experts,
    HeadDim,
    Hidden,
    Intermediate,
    Vocab,
    Rank,
}

impl Symbol {
    pub(crate) const ALL: [Self; 11] = [
        Self::Batch,
        Self::Heads,
        Self::KvHeads,
        Self::Seq,
        Self::ExpertsPerToken,
        Self::Experts,
        Self::HeadDim,
        Self::Hidden,
        Self::Intermediate,
        Self::Vocab,
        Self::Rank,
    ];

    pub(crate) fn letter_and_meaning(self) -> (&'static str, &'static str) {
        match self {
            Self::Batch => ("B", "batch size"),
            Self::Heads => ("a", "attention heads"),
            Self::KvHeads => ("g", "key and value heads"),
            Self::Seq => ("S", "tokens in a sequence"),
            Self::ExpertsPerToken => ("k", "experts per token"),
            Self::Experts => ("E", "experts"),
            Self::HeadDim => ("d", "width of a head"),
            Self::Hidden => ("H", "hidden size"),
            Self::Intermediate => ("I", "MLP width"),
            Self::Vocab => ("V", "vocabulary"),
            Self::Rank => ("r", "LoRA rank"),
        }
    }
}

/// A product of symbols, as four bits of exponent for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Powers(u64);

impl Powers {
    const fn single(symbol: Symbol) -> Self {
        Self(1 << (4 * symbol as u64))
    }

    pub(crate) fn of(self, symbol: Symbol) -> u32 {
        (self.0 >> (4 * symbol as u64)) as u32 & 0xf
    }

    pub(crate) fn follows_the_data(self) -> bool {
        self.of(Symbol::Batch) + self.of(Symbol::Seq) > 0
    }
}

/// The two dimensions that are left open until a step is evaluated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Load {
    pub(crate) batch: u64,
    pub(crate) seq: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Size {
    /// The value at a batch size and length of one.
    pub(crate) fixed: f64,
    pub(crate) powers: Powers,
}

impl Size {
    pub(crate) const ONE: Self = Self::plain(1.0);
    pub(crate) const BATCH: Self = Self::named(Symbol::Batch, 1);
    pub(crate) const SEQ: Self = Self::named(Symbol::Seq, 1);

    pub(crate) const fn plain(value: f64) -> Self {
        Self { fixed: value, powers: Powers(0) }
    }

    pub(crate) const fn named(symbol: Symbol, value: u64) -> Self {
        Self { fixed: value as f64, powers: Powers::single(symbol) }
    }

    pub(crate) fn at(self, load: Load) -> f64 {
        let raised = |base: u64, symbol| match self.powers.of(symbol) {
            0 => 1.0,
            1 => base as f64,
            exponent => (base as f64).powi(exponent as i32),
        };
        self.fixed * raised(load.batch, Symbol::Batch) * raised(load.seq, Symbol::Seq)
    }
}

impl Mul for Size {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self { fixed: self.fixed * other.fixed, powers: Powers(self.powers.0 + other.powers.0) }
    }
}

impl Mul<f64> for Size {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self { fixed: self.fixed * factor, ..self }
    }
}
