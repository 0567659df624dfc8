use std::fs;
use std::path::Path;

use highwater_sketch::fixture;

use crate::{highwater, highwater_with, json};

#[test]
fn a_config_with_flags_gives_the_traced_peak() {
    let answer = json(
        "estimate calculator/configs/gpt2.json --batch 8 --precision fp32 --keep-outputs=false",
    );
    assert_eq!(
        (&answer["parameter_count"], &answer["peak_phase"]),
        (&124_439_808.into(), &"backward".into())
    );
    assert_eq!(answer["peak_tensor_bytes"].as_u64().unwrap() >> 20, 14_403);
}

#[test]
fn a_config_saved_by_powershell_gives_the_same_answer() {
    let plain = fixture("calculator/configs/gpt2.json");
    let text = format!("\u{feff}{}", fs::read_to_string(&plain).unwrap().replace('\n', "\r\n"));
    let wide = Path::new(env!("CARGO_TARGET_TMPDIR")).join("utf-16-config.json");
    fs::write(&wide, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    let [plain, wide] =
        [plain, wide].map(|path| highwater_with(["estimate".as_ref(), path.as_path()]));
    assert!(plain.status.success());
    assert_eq!(wide, plain);
}

#[test]
fn a_bad_value_exits_with_2_and_names_its_flag() {
    let output = highwater("estimate --model gpt2 --hidden-size -1");
    assert_eq!(output.status.code(), Some(2));
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("--hidden-size: Must be a whole number")
    );
}

#[test]
fn a_flag_that_does_not_apply_is_not_passed_over_in_silence() {
    let output = highwater("estimate --model resnet50 --attention eager");
    assert!(output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("--attention has no effect"));
}

#[test]
fn a_prediction_agrees_with_the_recording_of_its_model_until_a_setting_is_wrong() {
    let largest_difference = |optimizer| {
        let answer = json(&format!(
            "estimate --model nanogpt-124m --hidden-size 256 --layers 4 --heads 4 --tied=false \
             --precision fp32 --batch 8 --seq 128 --keep-outputs=false --optimizer {optimizer} \
             --against scenarios/lm_large_batch.pickle.gz"
        ));
        answer["against"]["largest_difference"].clone()
    };
    assert!(largest_difference("adamw_foreach").is_null());
    assert_eq!(largest_difference("sgd"), "optimizer_state");
}

#[test]
fn a_projection_moves_the_peak_to_another_phase() {
    let answer = json("project scenarios/lm_small_batch.pickle.gz --batch 1 --to 1,16");
    let phases = [0, 1].map(|index| answer["projections"][index]["peak_phase"].as_str().unwrap());
    assert_eq!(phases, ["optimizer", "backward"]);
}
