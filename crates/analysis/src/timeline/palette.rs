use std::cmp::Reverse;

use highwater_terms::ByCategory;
use serde::{Deserialize, Serialize};

use crate::Analysis;

pub type Rgb = [u8; 3];

/// How many colours sites cycle through. The first is kept for "before recording".
pub const SITE_COLOURS: usize = 12;

/// The page's colours, which depend on its theme.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Palette {
    pub categories: ByCategory<Rgb>,
    pub sites: [Rgb; SITE_COLOURS],
    /// For blocks whose category is still being worked out.
    pub pending: Rgb,
}

/// Red, green, blue and opacity, as in a canvas.
pub(super) type Pixel = [u8; 4];

const DIMMED_OPACITY: u8 = 52;

/// `shade` is in 128ths toward white, or toward black if negative.
pub(super) fn pixel(colour: Rgb, shade: i32, is_dimmed: bool) -> Pixel {
    let shaded = |level: u8| {
        let room = i32::from(if shade > 0 { u8::MAX - level } else { level });
        (i32::from(level) + room * shade / 128) as u8
    };
    // Most bands are too thin to shade.
    let [red, green, blue] = if shade == 0 { colour } else { colour.map(shaded) };
    [red, green, blue, if is_dimmed { DIMMED_OPACITY } else { u8::MAX }]
}

impl Analysis {
    /// Each site's index into [`Palette::sites`]. The largest sites at the peak all differ.
    pub(crate) fn site_swatches(&self) -> &[u8] {
        self.stages.label_indexes.site_swatches.get_or_init(|| {
            let sites = self.sites();
            let mut bytes = vec![0; sites.count()];
            for (_, block) in self.device().alive_at(self.peak().0) {
                bytes[sites.of_block(block).index()] += block.size_bytes;
            }
            let mut ranked: Vec<usize> = (1..sites.count()).collect();
            ranked.sort_by_key(|&site| Reverse(bytes[site]));
            let mut swatches = vec![0; sites.count()];
            for (site, swatch) in ranked.into_iter().zip((1..SITE_COLOURS as u8).cycle()) {
                swatches[site] = swatch;
            }
            swatches
        })
    }
}
