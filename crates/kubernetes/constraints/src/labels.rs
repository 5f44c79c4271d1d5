//! Labels, and the selectors that pick objects by them.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

/// In order of key.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Labels(Box<[(Box<str>, Box<str>)]>);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Requirement {
    key: String,
    test: Test,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    DoesNotExist,
    Above(i64),
    Below(i64),
    Never,
}

/// Every requirement must hold, so an empty one selects everything.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Selector(pub Vec<Requirement>);

impl Labels {
    pub fn new(labels: &Option<BTreeMap<String, String>>) -> Self {
        Self(
            labels
                .iter()
                .flatten()
                .map(|(key, value)| (key[..].into(), value[..].into()))
                .collect(),
        )
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        let place = self.0.binary_search_by(|(other, _)| other[..].cmp(key)).ok()?;
        Some(&self.0[place].1)
    }
}

impl Requirement {
    /// One that cannot be understood holds for nothing.
    pub fn new(key: &str, operator: &str, values: Option<&[String]>) -> Self {
        let test = match (operator, values.unwrap_or_default()) {
            ("In", values) => Test::In(values.to_vec()),
            ("NotIn", values) => Test::NotIn(values.to_vec()),
            ("Exists", _) => Test::Exists,
            ("DoesNotExist", _) => Test::DoesNotExist,
            ("Gt", [bound]) => bound.parse().map_or(Test::Never, Test::Above),
            ("Lt", [bound]) => bound.parse().map_or(Test::Never, Test::Below),
            _ => Test::Never,
        };
        Self { key: key.to_owned(), test }
    }

    pub fn equals(key: &str, value: &str) -> Self {
        Self { key: key.to_owned(), test: Test::In(vec![value.to_owned()]) }
    }

    pub fn holds_for(&self, value: Option<&str>) -> bool {
        let is_among = |values: &[String]| values.iter().any(|it| Some(it.as_str()) == value);
        let number = || value?.parse::<i64>().ok();
        match &self.test {
            Test::In(values) => is_among(values),
            Test::NotIn(values) => !is_among(values),
            Test::Exists => value.is_some(),
            Test::DoesNotExist => value.is_none(),
            Test::Above(bound) => number().is_some_and(|number| number > *bound),
            Test::Below(bound) => number().is_some_and(|number| number < *bound),
            Test::Never => false,
        }
    }
}

impl Selector {
    /// An absent selector selects nothing.
    pub fn new(selector: &Option<LabelSelector>) -> Self {
        let Some(selector) = selector else { return Self::nothing() };
        let expressions = selector.match_expressions.iter().flatten();
        let mut all = Self::exactly(&selector.match_labels);
        all.0.extend(
            expressions.map(|it| Requirement::new(&it.key, &it.operator, it.values.as_deref())),
        );
        all
    }

    pub fn exactly(labels: &Option<BTreeMap<String, String>>) -> Self {
        Self(labels.iter().flatten().map(|(key, value)| Requirement::equals(key, value)).collect())
    }

    pub fn nothing() -> Self {
        Self(vec![Requirement { key: String::new(), test: Test::Never }])
    }

    pub fn selects(&self, labels: &Labels) -> bool {
        self.0.iter().all(|it| it.holds_for(labels.get(&it.key)))
    }
}
