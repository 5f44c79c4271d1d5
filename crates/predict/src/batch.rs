//! A table of cases, which is given back with a column of predictions.

use berth_core::words::squeezed;
use berth_text::table::{self, MOST_LINES_ABOVE_HEADER, Record, SEPARATORS};

use crate::InputError;

/// What people, spreadsheets and data frames write for what is not known.
const BLANKS: [&str; 12] =
    ["", "-", "\u{2013}", "\u{2014}", "?", "na", "n/a", "#n/a", "nan", "null", "unknown", "auto"];

pub struct Batch {
    header: Record,
    /// The header's names, as they are compared.
    keys: Vec<String>,
    /// Each with its line.
    records: Vec<(usize, Record)>,
    separator: u8,
}

#[derive(Clone, Copy)]
pub struct Row<'a> {
    batch: &'a Batch,
    record: &'a Record,
    pub line: usize,
}

impl Batch {
    /// The header is the first line that has all the `required` columns.
    pub fn read(bytes: &[u8], required: &[&str]) -> Result<Self, InputError> {
        let text = berth_text::decode(bytes).replace("\r\n", "\n").replace('\r', "\n");
        let (above, separator) = find_header(&text, required)?;
        let mut records = table::records(&text, above, separator);
        let header = trimmed(&records.next().unwrap_or_default().1, 0);
        let keys: Vec<String> = header.iter().map(squeezed).collect();
        let is_repeat = |&at: &usize| !keys[at].is_empty() && keys[..at].contains(&keys[at]);
        if let Some(at) = (0..keys.len()).find(is_repeat) {
            return Err(InputError(format!("the header has the column {} twice", &header[at])));
        }
        let mut kept = Vec::new();
        for (line, record) in records {
            let record = trimmed(&record, header.len());
            if record == header || record.iter().all(|cell| cell.is_empty() || cell == "```") {
                continue;
            }
            if record.iter().any(|cell| table::holds_row(cell, separator, keys.len())) {
                return Err(InputError(format!("line {line}: a quote is not closed")));
            }
            if record.len() != header.len() {
                let (cells, columns) = (record.len(), header.len());
                return Err(InputError(format!(
                    "line {line}: the header has {columns} columns, and this row {cells}"
                )));
            }
            kept.push((line, record));
        }
        if kept.is_empty() {
            return Err(InputError("there are no rows below the header".to_owned()));
        }
        Ok(Self { header, keys, records: kept, separator })
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.records.iter().map(|(line, record)| Row { batch: self, record, line: *line })
    }

    /// The table with a last column, which replaces any of that name. A row may lack its value.
    pub fn with_column(&self, name: &str, values: &[Option<f64>]) -> Extended {
        let old = self.place(name);
        let cells = |record: &Record| -> Vec<String> {
            let kept = record.iter().enumerate().filter(|(place, _)| Some(*place) != old);
            kept.map(|(_, cell)| cell.to_owned()).collect()
        };
        let rows = self.records.iter().zip(values);
        Extended {
            header: cells(&self.header),
            name: name.to_owned(),
            rows: rows.map(|((_, record), value)| (cells(record), value.map(rounded))).collect(),
        }
    }

    fn place(&self, column: &str) -> Option<usize> {
        let key = squeezed(column);
        self.keys.iter().position(|own| *own == key)
    }
}

impl<'a> Row<'a> {
    /// Nothing if the cell is empty or the table lacks the column.
    pub fn text(&self, column: &str) -> Option<&'a str> {
        let cell = self.record.get(self.batch.place(column)?)?;
        (!BLANKS.iter().any(|blank| blank.eq_ignore_ascii_case(cell))).then_some(cell)
    }

    /// A finite number, zero or more.
    pub fn number(&self, column: &str) -> Result<Option<f64>, InputError> {
        let Some(text) = self.text(column) else { return Ok(None) };
        let mut plain = text.to_owned();
        if let Some((_, decimals)) = text.split_once(',') {
            if decimals.len() == 3 || self.batch.separator == b',' {
                let problem = "has a comma, which may mark thousands or decimals; leave it out";
                return Err(self.error(column, format!("{text:?} {problem}")));
            }
            plain = text.replace(',', ".");
        }
        let number = plain.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
        number
            .map(Some)
            .ok_or_else(|| self.error(column, format!("{text:?} is not a number from 0 up")))
    }

    /// A whole number, zero or more.
    pub fn count(&self, column: &str) -> Result<Option<u32>, InputError> {
        let Some(text) = self.text(column) else { return Ok(None) };
        let decimal_marks: &[char] =
            if self.batch.separator == b',' { &['.'] } else { &['.', ','] };
        if text
            .split_once(decimal_marks)
            .is_some_and(|(whole, rest)| whole.len() <= 3 && rest == "000")
        {
            let problem = "may have thousands or decimals; leave the mark out";
            return Err(self.error(column, format!("{text:?} {problem}")));
        }
        match grouped(text).map_or_else(|| self.number(column), |number| Ok(Some(number)))? {
            Some(number) if number.fract() != 0.0 || number > f64::from(u32::MAX) => {
                Err(self.error(column, format!("{number} is not a whole number below 2^32")))
            }
            number => Ok(number.map(|number| number as u32)),
        }
    }

    /// As in `row.require("gpus", Row::count)`.
    pub fn require<T>(
        &self,
        column: &str,
        read: impl FnOnce(&Self, &str) -> Result<Option<T>, InputError>,
    ) -> Result<T, InputError> {
        read(self, column)?.ok_or_else(|| self.error(column, "it needs a value"))
    }

    pub fn parsed<T>(&self, column: &str) -> Result<Option<T>, InputError>
    where
        T: std::str::FromStr<Err: std::fmt::Display>,
    {
        self.text(column)
            .map(|text| text.parse().map_err(|why| self.error(column, why)))
            .transpose()
    }

    pub fn error(&self, column: &str, problem: impl std::fmt::Display) -> InputError {
        InputError(format!("line {}, column {column}: {problem}", self.line))
    }
}

/// A batch with its predictions. In JSON it is a list with an object for each row.
pub struct Extended {
    header: Vec<String>,
    name: String,
    rows: Vec<(Vec<String>, Option<f64>)>,
}

impl Extended {
    pub fn csv(&self) -> String {
        let rows = self.rows.iter().map(|(cells, value)| {
            (cells, value.map(|value| value.to_string()).unwrap_or_default())
        });
        let rows = std::iter::once((&self.header, self.name.clone())).chain(rows);
        let text = table::write(rows.map(|(cells, last)| cells.iter().cloned().chain([last])));
        text.trim_end_matches('\n').to_owned()
    }
}

impl serde::Serialize for Extended {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.rows.iter().map(|(cells, value)| {
            let given = self.header.iter().cloned().zip(cells.iter().map(|cell| cell[..].into()));
            given.chain([(self.name.clone(), (*value).into())]).collect::<serde_json::Map<_, _>>()
        }))
    }
}

/// How many lines lie above the header, and what separates its cells.
fn find_header(text: &str, required: &[&str]) -> Result<(usize, u8), InputError> {
    let mut fewest = required.to_vec();
    for (above, line) in text.lines().enumerate().take(MOST_LINES_ABOVE_HEADER) {
        for separator in SEPARATORS {
            let keys: Vec<_> = table::cells(line, separator).iter().map(squeezed).collect();
            let mut missing = required.to_vec();
            missing.retain(|name| !keys.contains(&squeezed(name)));
            if missing.is_empty() {
                return Ok((above, separator));
            }
            fewest = std::cmp::min_by_key(fewest, missing, Vec::len);
        }
    }
    Err(InputError(format!("the header lacks {}", berth_core::words::all_of(fewest))))
}

/// Without the spaces around its cells, or the empty cells after the first `at_least`.
fn trimmed(record: &Record, at_least: usize) -> Record {
    let cells = || record.iter().map(str::trim);
    let blanks = cells().rev().take_while(|cell| cell.is_empty()).count();
    cells().take(at_least.max(record.len() - blanks)).collect()
}

/// A whole number such as `1,024` or `1 048 576`.
fn grouped(text: &str) -> Option<f64> {
    let groups: Vec<_> = text.split([',', '.', ' ', '\'', '\u{a0}', '\u{202f}']).collect();
    let is_grouped = groups[0].len() <= 3 && groups[1..].iter().all(|group| group.len() == 3);
    groups.concat().parse::<u64>().ok().filter(|_| is_grouped).map(|number| number as f64)
}

/// To six figures.
fn rounded(value: f64) -> f64 {
    format!("{value:.5e}").parse().unwrap_or(value)
}
