//! Line charts as SVG, for files and for pages. They follow the reader's light or dark theme.

mod axis;
mod page;

use maud::{Markup, html};

use axis::Fitted;
pub use axis::{Axis, Scale};
pub use page::page;

const WIDTH: f64 = 720.0;
const PLOT_HEIGHT: f64 = 240.0;
const LEFT: f64 = 68.0;
const RIGHT: f64 = WIDTH - 28.0;
const TOP: f64 = 34.0;
const BOTTOM: f64 = TOP + PLOT_HEIGHT;
const LEGEND_TOP: f64 = BOTTOM + 62.0;
const LEGEND_COLUMNS: usize = 4;
const LEGEND_ROW: f64 = 18.0;
/// Told apart with any colour vision, on white and on near black.
const COLOURS: [&str; 8] =
    ["#3b82d6", "#e8871e", "#1fa187", "#c9569b", "#8a6fd1", "#b59b00", "#d9534f", "#7d8a97"];

pub struct Chart {
    pub title: String,
    pub x: Axis,
    pub y: Axis,
    pub series: Vec<Series>,
}

pub struct Series {
    pub name: String,
    pub stroke: Stroke,
    /// A point that its axes cannot show, such as a NaN, is a gap.
    pub points: Vec<(f64, f64)>,
    is_variant: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stroke {
    Solid,
    Dashed,
    /// A line with the area below it shaded.
    Filled,
    /// Marks with no line, for measurements.
    Dots,
}

impl Series {
    pub fn new(
        name: impl Into<String>,
        stroke: Stroke,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) -> Self {
        Self { name: name.into(), stroke, points: points.into_iter().collect(), is_variant: false }
    }

    /// Drawn dashed, in the colour of the series before it.
    pub fn into_variant(self) -> Self {
        Self { stroke: Stroke::Dashed, is_variant: true, ..self }
    }

    fn draw(&self, x: &Fitted, y: &Fitted, colour: &str) -> Markup {
        let place = |&(across, up): &(f64, f64)| Some((x.place(across)?, y.place(up)?));
        let placed: Vec<_> = self.points.iter().map(place).collect();
        let runs =
            placed.split(Option::is_none).map(|run| run.iter().flatten().collect::<Vec<_>>());
        html! {
            @for run in runs {
                @if self.stroke == Stroke::Dots || run.len() == 1 {
                    @for (x, y) in run { circle cx=(x) cy=(y) r="3" fill=(colour) {} }
                } @else if let [(first, _), .., (last, _)] = run[..] {
                    @let line: String = run.iter().map(|(x, y)| format!("{x},{y} ")).collect();
                    @if self.stroke == Stroke::Filled {
                        polygon points={(line) (last) "," (BOTTOM) " " (first) "," (BOTTOM)}
                            fill=(colour) opacity="0.18" {}
                    }
                    polyline points=(line) fill="none" stroke=(colour) stroke-width="2"
                        stroke-linejoin="round" stroke-dasharray=[self.dashes()] {}
                }
            }
        }
    }

    fn dashes(&self) -> Option<&'static str> {
        match self.stroke {
            Stroke::Dashed => Some("6 4"),
            Stroke::Dots => Some("2 4"),
            Stroke::Solid | Stroke::Filled => None,
        }
    }
}

impl Chart {
    /// An `svg` element that takes its text's colour from the page around it.
    pub fn markup(&self) -> Markup {
        self.draw(html! {})
    }

    /// A whole SVG file.
    pub fn file(&self) -> String {
        const THEME: &str = "svg{color:#222;background:#fff}\
            @media(prefers-color-scheme:dark){svg{color:#ddd;background:#16181d}}";
        self.draw(html! { style { (THEME) } }).into_string()
    }

    fn colours(&self) -> impl Iterator<Item = &'static str> {
        self.series.iter().scan(0, |taken, series| {
            *taken += usize::from(!series.is_variant || *taken == 0);
            Some(COLOURS[(*taken - 1) % COLOURS.len()])
        })
    }

    fn draw(&self, style: Markup) -> Markup {
        let points = || self.series.iter().flat_map(|series| &series.points);
        let x = self.x.fit(points().map(|point| point.0), LEFT, RIGHT);
        let y = self.y.fit(points().map(|point| point.1), BOTTOM, TOP);
        let height = LEGEND_TOP + self.series.len().div_ceil(LEGEND_COLUMNS) as f64 * LEGEND_ROW;
        html! {
            svg.chart xmlns="http://www.w3.org/2000/svg" viewBox={"0 0 " (WIDTH) " " (height)}
                role="img" font-family="system-ui, sans-serif" font-size="12" fill="currentColor" {
                title { (self.title) }
                (style)
                text x=(LEFT) y="18" font-size="14" font-weight="600" { (self.title) }
                @for (at, label) in y.ticks() {
                    line x1=(LEFT) x2=(RIGHT) y1=(at) y2=(at) stroke="currentColor" opacity="0.15" {}
                    text x=(LEFT - 8.0) y=(at + 4.0) text-anchor="end" { (label) }
                }
                @for (at, label) in x.ticks() {
                    line x1=(at) x2=(at) y1=(TOP) y2=(BOTTOM) stroke="currentColor" opacity="0.08" {}
                    text x=(at) y=(BOTTOM + 18.0) text-anchor="middle" { (label) }
                }
                text x=((LEFT + RIGHT) / 2.0) y=(BOTTOM + 38.0) text-anchor="middle" { (self.x.title) }
                text transform={"translate(14 " ((TOP + BOTTOM) / 2.0) ") rotate(-90)"}
                    text-anchor="middle" { (self.y.title) }
                @for (index, (series, colour)) in self.series.iter().zip(self.colours()).enumerate() {
                    (series.draw(&x, &y, colour))
                    (legend(index, series, colour))
                }
            }
        }
    }
}

fn legend(index: usize, series: &Series, colour: &str) -> Markup {
    let x = LEFT + (index % LEGEND_COLUMNS) as f64 * (RIGHT - LEFT) / LEGEND_COLUMNS as f64;
    let y = LEGEND_TOP + (index / LEGEND_COLUMNS) as f64 * LEGEND_ROW;
    html! {
        line x1=(x) x2=(x + 18.0) y1=(y - 4.0) y2=(y - 4.0) stroke=(colour) stroke-width="3"
            stroke-dasharray=[series.dashes()] {}
        text x=(x + 24.0) y=(y) { (series.name) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(title: &str, series: Vec<Series>) -> Chart {
        let (x, y) = (Axis::new("x", Scale::Linear), Axis::new("y", Scale::FromZero));
        Chart { title: title.to_owned(), x, y, series }
    }

    fn chart(name: &str, points: &[(f64, f64)]) -> String {
        of(name, vec![Series::new(name, Stroke::Solid, points.iter().copied())]).file()
    }

    #[test]
    fn a_variant_has_the_colour_of_the_series_before_it() {
        let plain = || Series::new("", Stroke::Solid, []);
        let chart = of("", vec![plain(), plain().into_variant(), plain()]);
        assert_eq!(Vec::from_iter(chart.colours()), [COLOURS[0], COLOURS[0], COLOURS[1]]);
    }

    #[test]
    fn names_stay_text() {
        assert!(chart("<script>", &[]).contains("<title>&lt;script&gt;</title>"));
    }

    #[test]
    fn a_missing_value_breaks_the_line() {
        let svg = chart("a", &[(0.0, 0.0), (1.0, 4.0), (2.0, f64::NAN), (3.0, 2.0), (4.0, 4.0)]);
        assert!(svg.contains(r#"points="68,274 224,34 ""#), "{svg}");
        assert!(svg.contains(r#"points="536,154 692,34 ""#), "{svg}");
    }
}
