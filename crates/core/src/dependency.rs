//! What must become of other jobs before one may start.
//!
//! A condition that has been met or missed stays so. A dependency can therefore be worn down one
//! piece of news at a time, and what is left of it is what its job still waits for.

use std::fmt;
use std::iter::Peekable;
use std::str::FromStr;

use crate::ids::JobId;

pub const MOST_TERMS: usize = 1000;
pub const DEEPEST: usize = 16;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Dependency {
    On(Term),
    All(Vec<Dependency>),
    Any(Vec<Dependency>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Term {
    pub condition: Condition,
    pub job: JobId,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Ok,
    /// Any end but success.
    Failed,
    Ended,
    Started,
}

/// How far a job has come. The default is a job of which there is no news.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Progress {
    pub has_started: bool,
    /// Known once it has ended.
    pub succeeded: Option<bool>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    Met,
    /// With what is still to be met.
    Unmet(Dependency),
    /// With a term that was missed.
    Never(Term),
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum SyntaxError {
    #[error("expected a job's number, ok:ID, failed:ID, ended:ID or started:ID, but found {0}")]
    Term(String),
    #[error("expected `and`, `or` or a comma, but found {0}")]
    Joint(String),
    #[error("a bracket is not closed")]
    Unclosed,
    #[error("brackets may be {DEEPEST} deep")]
    TooDeep,
    #[error("it may name {MOST_TERMS} jobs; for more, depend on an array")]
    TooLarge,
}

impl Dependency {
    pub fn judge(&self, progress: &impl Fn(JobId) -> Progress) -> Verdict {
        let (parts, needs_all) = match self {
            Self::On(term) => return term.judge(progress(term.job)),
            Self::All(parts) => (parts, true),
            Self::Any(parts) => (parts, false),
        };
        let (mut open, mut otherwise) = (Vec::new(), Verdict::Met);
        for part in parts {
            match part.judge(progress) {
                Verdict::Unmet(rest) => open.push(rest),
                settled if (settled == Verdict::Met) != needs_all => return settled,
                settled => otherwise = settled,
            }
        }
        if open.is_empty() {
            return otherwise;
        }
        Verdict::Unmet(Self::joined(open, if needs_all { Self::All } else { Self::Any }))
    }

    /// From left to right.
    pub fn terms(&self) -> Box<dyn Iterator<Item = Term> + '_> {
        match self {
            Self::On(term) => Box::new(std::iter::once(*term)),
            Self::All(parts) | Self::Any(parts) => Box::new(parts.iter().flat_map(Self::terms)),
        }
    }

    fn joined(parts: Vec<Self>, join: fn(Vec<Self>) -> Self) -> Self {
        <[Self; 1]>::try_from(parts).map_or_else(join, |[only]| only)
    }
}

impl Term {
    fn judge(self, progress: Progress) -> Verdict {
        let is_met = match self.condition {
            Condition::Ok => progress.succeeded == Some(true),
            Condition::Failed => progress.succeeded == Some(false),
            Condition::Ended => progress.succeeded.is_some(),
            Condition::Started => progress.has_started,
        };
        match progress.succeeded {
            _ if is_met => Verdict::Met,
            Some(_) => Verdict::Never(self),
            None => Verdict::Unmet(Dependency::On(self)),
        }
    }

    fn read(word: &str) -> Option<Self> {
        let (name, job) = word.split_once(':').unwrap_or(("ok", word));
        let condition = Condition::ALL.into_iter().find(|known| known.name() == name)?;
        Some(Self { condition, job: JobId(job.parse().ok()?) })
    }
}

impl Condition {
    pub const ALL: [Self; 4] = [Self::Ok, Self::Failed, Self::Ended, Self::Started];

    /// What the job has to do.
    pub fn verb(self) -> &'static str {
        match self {
            Self::Ok => "succeed",
            Self::Failed => "fail",
            Self::Ended => "end",
            Self::Started => "start",
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::Ended => "ended",
            Self::Started => "started",
        }
    }
}

impl fmt::Display for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (parts, joint) = match self {
            Self::On(term) => return write!(f, "{}:{}", term.condition.name(), term.job),
            Self::All(parts) => (parts, " and "),
            Self::Any(parts) => (parts, " or "),
        };
        let part = |part: &Self| match (self, part) {
            (_, Self::On(_)) | (Self::Any(_), Self::All(_)) => part.to_string(),
            _ => format!("({part})"),
        };
        f.write_str(&parts.iter().map(part).collect::<Vec<_>>().join(joint))
    }
}

impl FromStr for Dependency {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let text = text.to_lowercase();
        let mut parser = Parser { words: words(&text).peekable(), terms: 0 };
        let dependency = parser.any(0)?;
        parser.words.next().map_or(Ok(dependency), |word| Err(SyntaxError::Joint(quoted(word))))
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    const MARKS: [char; 4] = [',', '|', '(', ')'];
    let pieces = text.split_whitespace().flat_map(|word| word.split_inclusive(MARKS));
    let halves = pieces.map(|piece| piece.split_at(piece.trim_end_matches(MARKS).len()));
    halves.flat_map(<[&str; 2]>::from).filter(|word| !word.is_empty())
}

fn quoted(word: &str) -> String {
    format!("{:?}", word.chars().take(40).collect::<String>())
}

/// `and` binds more tightly than `or`.
struct Parser<Words: Iterator> {
    words: Peekable<Words>,
    terms: usize,
}

impl<'a, Words: Iterator<Item = &'a str>> Parser<Words> {
    fn any(&mut self, depth: usize) -> Result<Dependency, SyntaxError> {
        let mut parts = vec![self.all(depth)?];
        while self.words.next_if(|&word| matches!(word, "or" | "|")).is_some() {
            parts.push(self.all(depth)?);
        }
        Ok(Dependency::joined(parts, Dependency::Any))
    }

    fn all(&mut self, depth: usize) -> Result<Dependency, SyntaxError> {
        let mut parts = vec![self.one(depth)?];
        while self.words.next_if(|&word| matches!(word, "and" | ",")).is_some() {
            parts.push(self.one(depth)?);
        }
        Ok(Dependency::joined(parts, Dependency::All))
    }

    fn one(&mut self, depth: usize) -> Result<Dependency, SyntaxError> {
        match self.words.next() {
            None => Err(SyntaxError::Term("nothing".to_owned())),
            Some("(") if depth == DEEPEST => Err(SyntaxError::TooDeep),
            Some("(") => {
                let inner = self.any(depth + 1)?;
                match self.words.next() {
                    Some(")") => Ok(inner),
                    Some(word) => Err(SyntaxError::Joint(quoted(word))),
                    None => Err(SyntaxError::Unclosed),
                }
            }
            Some(_) if self.terms == MOST_TERMS => Err(SyntaxError::TooLarge),
            Some(word) => {
                self.terms += 1;
                Term::read(word).map(Dependency::On).ok_or_else(|| SyntaxError::Term(quoted(word)))
            }
        }
    }
}
