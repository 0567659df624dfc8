//! What the calculator's two charts share: a card, a byte axis, and the same figures as a table.

use highwater_analysis::timeline::byte_ticks;
use highwater_estimate::Estimate;
use leptos::html;
use leptos::prelude::*;

use super::Answer;
use crate::state::{Theme, use_app};
use crate::widgets::{Align, Pen, Rect, use_size};

const AXIS_WIDTH: f64 = 56.0;
const FOOT_HEIGHT: f64 = 22.0;
/// Room above the highest value, for its label.
const HEADROOM: f64 = 1.12;

pub(super) struct Frame {
    pub(super) pen: Pen,
    pub(super) theme: Theme,
    pub(super) plot: Rect,
    /// Where the pointer is, as a share of the plot's width.
    pub(super) pointer: Option<f64>,
    top_bytes: f64,
}

impl Frame {
    pub(super) fn x(&self, share: f64) -> f64 {
        self.plot.left + share * self.plot.width()
    }

    pub(super) fn y(&self, bytes: u64) -> f64 {
        self.plot.bottom - bytes as f64 / self.top_bytes * self.plot.height()
    }

    /// Scales the chart to `highest_bytes`, and draws its grid.
    pub(super) fn byte_axis(&mut self, highest_bytes: u64) {
        self.top_bytes = highest_bytes.max(1) as f64 * HEADROOM;
        let (grid, muted) = (self.theme.colour("sunken"), self.theme.colour("muted"));
        for tick in byte_ticks(0.0, self.top_bytes, 5.0) {
            let y = self.y(tick.at as u64);
            self.pen.line(&[(self.plot.left, y), (self.plot.right, y)], grid, 1.0);
            self.pen.text(&tick.label, (self.plot.left - 6.0, y), Align::Right, muted);
        }
    }

    /// A marked point with its label above, kept inside the plot.
    pub(super) fn mark(&mut self, (x, y): (f64, f64), label: &str, colour: &str) {
        let (ink, reach) = (self.theme.colour(colour), Pen::text_width(label) / 2.0);
        self.pen.dot((x, y), 5.0, self.theme.colour("surface"));
        self.pen.dot((x, y), 3.5, ink);
        let centre = x.max(self.plot.left + reach).min(self.plot.right - reach);
        self.pen.text(label, (centre, y - 12.0), Align::Centre, self.theme.colour("text"));
    }
}

pub(super) struct Chart {
    pub(super) class: &'static str,
    pub(super) title: &'static str,
    pub(super) draw: fn(&mut Frame, &Estimate),
    /// Under the chart, given where the pointer is.
    pub(super) caption: fn(Answer, RwSignal<Option<f64>>) -> AnyView,
    pub(super) table: fn(Answer) -> AnyView,
}

impl Chart {
    pub(super) fn show(self, answer: Answer) -> AnyView {
        let Self { class, title, draw, caption, table } = self;
        let (theme, canvas) = (use_app().theme, NodeRef::<html::Canvas>::new());
        let (size, pointer, is_table) =
            (use_size(canvas), RwSignal::new(None), RwSignal::new(false));
        Effect::new(move || {
            let Some((canvas, size)) = canvas.get().zip(size.get()) else { return };
            let Some(pen) = Pen::new(&canvas, size) else { return };
            let plot = Rect {
                left: AXIS_WIDTH,
                top: 8.0,
                right: size.width - 4.0,
                bottom: size.height - FOOT_HEIGHT,
            };
            let mut frame = Frame { pen, theme, plot, pointer: pointer.get(), top_bytes: 1.0 };
            answer.with(|estimate| draw(&mut frame, estimate));
        });
        let follow = move |event: web_sys::PointerEvent| {
            let share = |width: f64| {
                (f64::from(event.offset_x()) - AXIS_WIDTH) / (width - 4.0 - AXIS_WIDTH)
            };
            pointer.set(
                size.get().map(|size| share(size.width)).filter(|share| (0.0..1.0).contains(share)),
            );
        };
        view! {
            <div class=format!("card calc-chart {class}")>
                <div class="row">
                    <h3>{title}</h3>
                    <span class="spacer"></span>
                    <button class="link" on:click=move |_| is_table.update(|it| *it = !*it)>
                        {move || if is_table.get() { "As a chart" } else { "As a table" }}
                    </button>
                </div>
                <div hidden=is_table>
                    <canvas node_ref=canvas role="img" aria-label=title on:pointermove=follow on:pointerleave=move |_| pointer.set(None)></canvas>
                    <div class="calc-caption">{caption(answer, pointer)}</div>
                </div>
                {move || is_table.get().then(|| view! { <div class="calc-scroll" tabindex="0">{table(answer)}</div> })}
            </div>
        }
        .into_any()
    }
}
