//! Real model code, traced on a simulated CUDA device by `tools/trace_step.py`.

use std::fs::File;

use flate2::read::GzDecoder;
use highwater_estimate::Form;
use highwater_sketch::fixture;
use serde_json::Value;

use crate::relative_error;

/// Prints its figures with `--nocapture`.
fn check(name: &str) {
    let file = File::open(fixture(&format!("calculator/{name}.json.gz"))).unwrap();
    let table: Value = serde_json::from_reader(GzDecoder::new(file)).unwrap();
    let mut errors = Vec::new();
    for row in table["rows"].as_array().unwrap() {
        let mut form = Form::default();
        form.load(&row.to_string()).unwrap();
        let (estimate, bytes) = (form.estimate().unwrap(), &row["bytes"]);
        assert_eq!(row["parameter_count"], estimate.parameter_count, "{}", row["id"]);
        assert_eq!(row["trainable_count"], estimate.trainable_count, "{}", row["id"]);
        let error = relative_error(
            estimate.peak_tensor_bytes,
            bytes["peak_with_scratch"].as_f64().unwrap(),
        );
        assert!(error.abs() <= 0.05, "{} is off by {error}", row["id"]);
        errors.push(error.abs());

        assert_eq!(estimate.peak_by_category.total(), estimate.peak_tensor_bytes, "{}", row["id"]);
        let highest = estimate.chart.iter().map(|column| column.bytes.total()).max();
        assert_eq!(highest, Some(estimate.peak_tensor_bytes), "{}", row["id"]);
    }
    errors.sort_by(f64::total_cmp);
    let (median, worst) = (errors[errors.len() / 2] * 100.0, errors[errors.len() - 1] * 100.0);
    println!("{name}: {} rows, median {median:.4}%, worst {worst:.2}%", errors.len());
    assert!(median <= 1.0);
}

#[test]
fn published_models_are_within_one_percent_at_the_median_and_five_at_worst() {
    check("reference");
}

/// Few layers and small vocabularies move the peak into the layers, where details count.
#[test]
fn so_are_random_settings_on_shrunken_models() {
    check("varied");
}

#[test]
fn so_are_fsdp_ddp_and_accumulation() {
    check("distributed");
}
