//! Common GPUs, with the "total capacity" that PyTorch's out-of-memory message gives on Linux.
//! It is up to 0.75 GiB less than `nvidia-smi`'s total, which includes what the driver reserves.

use highwater_terms::{GIB, MIB};

use super::Choice;

/// PyTorch's cuBLAS workspace for one thread, before Hopper and from it on.
pub(super) const SMALL_WORKSPACE_BYTES: u64 = 8_519_680;
const LARGE_WORKSPACE_BYTES: u64 = 32 * MIB;

pub(crate) struct Gpu {
    pub(crate) choice: Choice,
    pub(crate) capacity_bytes: u64,
    pub(super) workspace_bytes: u64,
}

const fn gpu(
    id: &'static str,
    label: &'static str,
    capacity_gib: f64,
    workspace_bytes: u64,
) -> Gpu {
    Gpu {
        choice: Choice { id, label, checked: true },
        capacity_bytes: (capacity_gib * GIB as f64) as u64,
        workspace_bytes,
    }
}

/// Smallest first.
pub(crate) const GPUS: &[Gpu] = &[
    gpu("rtx4060", "RTX 4060, 8 GB", 7.75, SMALL_WORKSPACE_BYTES),
    gpu("rtx3060", "RTX 3060, 12 GB", 11.75, SMALL_WORKSPACE_BYTES),
    gpu("t4", "T4, 16 GB", 14.56, SMALL_WORKSPACE_BYTES),
    gpu("rtx4080", "RTX 4080, 16 GB", 15.67, SMALL_WORKSPACE_BYTES),
    gpu("l4", "L4, 24 GB", 22.03, SMALL_WORKSPACE_BYTES),
    gpu("a10g", "A10G, 24 GB", 22.06, SMALL_WORKSPACE_BYTES),
    gpu("rtx4090", "RTX 4090, 24 GB", 23.52, SMALL_WORKSPACE_BYTES),
    gpu("rtx3090", "RTX 3090, 24 GB", 23.68, SMALL_WORKSPACE_BYTES),
    gpu("rtx5090", "RTX 5090, 32 GB", 31.36, LARGE_WORKSPACE_BYTES),
    gpu("v100", "V100, 32 GB", 31.74, SMALL_WORKSPACE_BYTES),
    gpu("a100-40", "A100, 40 GB", 39.49, SMALL_WORKSPACE_BYTES),
    gpu("l40s", "L40S, 48 GB", 44.42, SMALL_WORKSPACE_BYTES),
    gpu("a6000", "RTX A6000, 48 GB", 47.54, SMALL_WORKSPACE_BYTES),
    gpu("h100", "H100, 80 GB", 79.18, LARGE_WORKSPACE_BYTES),
    gpu("a100-80", "A100, 80 GB", 79.25, SMALL_WORKSPACE_BYTES),
    gpu("h200", "H200, 141 GB", 139.81, LARGE_WORKSPACE_BYTES),
    gpu("b200", "B200, 180 GB", 178.35, LARGE_WORKSPACE_BYTES),
];
