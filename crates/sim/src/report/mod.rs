//! Results laid out for people: tables for any medium, and a page that adds charts to them.

mod chart;

pub(crate) use chart::{chart, curve};

use berth_plot::Chart;
use maud::{Markup, Render, html};

pub struct Report {
    pub title: String,
    pub sheets: Vec<Sheet>,
    pub(crate) charts: Vec<Chart>,
    /// What was assumed, changed or left out.
    pub notes: Vec<String>,
}

#[derive(Debug)]
pub struct Sheet {
    pub title: String,
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// Lines that explain its words and marks.
    pub key: Vec<String>,
}

impl Sheet {
    pub(crate) fn new<'a>(
        title: &str,
        header: impl IntoIterator<Item = &'a str>,
        rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>,
    ) -> Self {
        Self {
            title: title.to_owned(),
            header: header.into_iter().map(str::to_owned).collect(),
            rows: rows.into_iter().map(|row| row.into_iter().collect()).collect(),
            key: Vec::new(),
        }
    }
}

impl Render for Sheet {
    fn render(&self) -> Markup {
        html! {
            h2 { (self.title) }
            div.sheet { table {
                tr { @for name in &self.header { th { (name) } } }
                @for row in &self.rows { tr { @for cell in row { td { (cell) } } } }
            } }
            @for line in &self.key { p.key { (line) } }
        }
    }
}

impl Report {
    /// A page that needs no other file and runs no script.
    pub fn html(&self) -> String {
        let body = html! {
            h1 { (self.title) }
            @for sheet in self.sheets.iter().take(1) { (sheet) }
            @for chart in &self.charts { (chart.markup()) }
            @for sheet in self.sheets.iter().skip(1) { (sheet) }
            @if !self.notes.is_empty() {
                h2 { "Notes" }
                ul { @for note in &self.notes { li { (note) } } }
            }
        };
        berth_plot::page(&self.title, include_str!("style.css"), body)
    }
}

pub(crate) fn percent(value: impl Into<Option<f64>>) -> String {
    value.into().map_or("-".to_owned(), |value| format!("{value:.2}%"))
}
