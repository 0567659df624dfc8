//! The data of a saved report.

use highwater_trace::export::{Kept, report_data, without_report_data};
use highwater_trace::{SavedView, Trace};

use crate::chrome::busy_trace;
use crate::support::*;

const APP: &str = "<!doctype html>\n<html><body><script>start()</script></body></html>";

fn report(bytes: &[u8], saved: &SavedView, kept: Option<&Kept>) -> String {
    format!("{APP}{}", report_data(&mut &*bytes, saved, kept).unwrap())
}

#[test]
fn a_report_gives_back_its_trace_and_its_view() {
    let saved = SavedView {
        name: "</script><!--\"é".into(),
        view: "view=flame&at=3".into(),
        options: Some("{}".into()),
    };
    for bytes in
        [gzip(&plain_sketch().pickle()), busy_trace().into_bytes(), sample("trace-plot.html")]
    {
        let page = report(&bytes, &saved, None);
        assert_eq!(read(&page), Trace { saved: Some(saved.clone()), ..read(&bytes) });
        assert_eq!(
            (page.matches('<').count(), without_report_data(&page)),
            (APP.matches('<').count() + 2, APP)
        );
        assert_eq!(report(page.as_bytes(), &saved, None), page);
    }
}

/// The fixture was written once and must stay as it is.
#[test]
fn a_report_of_the_first_version_still_opens() {
    let trace = read(fixture_bytes("report-version-1.html"));
    assert_eq!(peak_and_final(requested(&trace.devices[0])), (6 * MIB, 4 * MIB));
    assert_eq!(
        trace.saved,
        Some(SavedView { name: "run.pickle".into(), view: "view=flame".into(), options: None })
    );
}

#[test]
fn a_report_of_a_later_version_says_how_to_open_it() {
    let page = String::from_utf8(fixture_bytes("report-version-1.html")).unwrap();
    let later = page.replace("\"format_version\":1", "\"format_version\":2");
    assert!(refusal(later).contains("later version"));
}

#[test]
fn stripping_steps_over_every_invalid_part_that_reading_does() {
    let text = busy_trace().replacen('[', "[{\"name\": \"say \"hi\",\n\"dur\": inf\n},", 1);
    let text = text.replacen('[', r#"["no event" {"tid": 1}, 5 6,"#, 1);
    let text = text.replacen('{', "{\"deviceProperties\": [{\"id\": nope}],", 1);
    let kept = Kept::from_iter([]);
    let trace = read(report(text.as_bytes(), &SavedView::default(), Some(&kept)));
    assert_eq!((peak(&trace.devices[0]), trace.holds.stacks, trace.rank), (560, false, Some(3)));
}
