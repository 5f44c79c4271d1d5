//! All that the files are made from, checked.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use berth_core::hostlist::{self, by_number};
use berth_server::config::Config;
use berth_slurm_link::Settings;

use crate::description::Gpu;
use crate::{Description, SetupError, at, check_word};

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Where the files are written.
    pub directory: PathBuf,
    /// Where the cluster's hosts will have them, beside `slurm.conf`.
    pub installed_at: PathBuf,
    /// Where the hosts have the binary.
    pub berth: PathBuf,
    pub server: Option<String>,
    /// Settings to start from, in place of the directory's own.
    pub settings: Option<PathBuf>,
    /// The site's own node features, each as `HOSTS=FEATURE[,FEATURE]`.
    pub features: Vec<String>,
    /// Whether `topology.conf` also follows the files of `[fabric]`.
    pub follows_fabric: bool,
}

#[derive(Debug)]
pub struct Site {
    pub(crate) options: Options,
    /// In the order of their names, with numbers in them counted as numbers.
    pub(crate) nodes: Vec<Description>,
    pub(crate) berth_toml: String,
    pub(crate) config: Config,
    pub(crate) slurm: Settings,
    pub(crate) own_features: BTreeMap<String, BTreeSet<String>>,
}

impl Site {
    pub fn new(mut nodes: Vec<Description>, options: Options) -> Result<Self, SetupError> {
        for path in [&options.installed_at, &options.berth] {
            check_word("the path", &path.to_string_lossy(), "/-_.+")?;
        }
        nodes.iter().try_for_each(Description::check)?;
        nodes.sort_by(|a, b| by_number(&a.node).cmp(&by_number(&b.node)));
        nodes.dedup();
        if let Some([twice, _]) = nodes.array_windows().find(|[a, b]| a.node == b.node) {
            let message = format!("{} is described twice, differently; keep one", twice.node);
            return Err(SetupError::Invalid(message));
        }
        let (berth_toml, config, slurm) = settings(&options)?;
        let own_features = own_features(&options.features, &nodes)?;
        let site = Self { options, nodes, berth_toml, config, slurm, own_features };
        site.check_mig_only().map(|()| site)
    }

    /// The cards that Slurm may give out whole, by Berth's index.
    pub(crate) fn native_gpus<'a>(
        &'a self,
        node: &'a Description,
    ) -> impl Iterator<Item = (usize, &'a Gpu)> {
        node.gpus.iter().enumerate().filter(|&(gpu, _)| !self.slurm.is_mig_only(&node.node, gpu))
    }

    /// Each distinct result of `of`, with the list of the nodes that gave it.
    pub(crate) fn grouped<T: Ord>(&self, of: impl Fn(&Description) -> T) -> Vec<(String, T)> {
        let mut groups: BTreeMap<T, Vec<usize>> = BTreeMap::new();
        for (place, node) in self.nodes.iter().enumerate() {
            groups.entry(of(node)).or_default().push(place);
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by_key(|(_, places)| places[0]);
        let list = |places: Vec<usize>| {
            hostlist::compress(places.into_iter().map(|place| self.nodes[place].node.as_str()))
        };
        groups.into_iter().map(|(value, places)| (list(places), value)).collect()
    }

    fn check_mig_only(&self) -> Result<(), SetupError> {
        for (name, cards) in &self.slurm.mig_only {
            let has = described(&self.nodes, name, "mig_only")?.gpus.len();
            if let Some(card) = cards.iter().find(|&&card| card >= has) {
                let message = format!("mig_only names GPU {card} of {name}, which has only {has}");
                return Err(SetupError::Invalid(message));
            }
        }
        Ok(())
    }
}

/// `nodes` are in order of [`by_number`].
fn described<'a>(
    nodes: &'a [Description],
    name: &str,
    named_by: &str,
) -> Result<&'a Description, SetupError> {
    let place = nodes.binary_search_by(|it| by_number(&it.node).cmp(&by_number(name)));
    place.map(|place| &nodes[place]).map_err(|_| {
        SetupError::Invalid(format!("{named_by} names {name}; give its description too"))
    })
}

/// The site's settings, with a `[slurm]` table added if they have none.
fn settings(options: &Options) -> Result<(String, Config, Settings), SetupError> {
    let path = options.settings.clone().unwrap_or_else(|| options.directory.join("berth.toml"));
    let mut text = match berth_text::Input::Settings.read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound && options.settings.is_none() => {
            String::new()
        }
        read => berth_text::decode(&read.map_err(at(&path))?).to_string(),
    };
    let read = |text: &str, path: &Path| {
        Config::read(text.as_bytes(), path).map_err(|it| SetupError::Invalid(it.to_string()))
    };
    let mut asked = None;
    if let Some(server) = &options.server {
        check_word("the address", server, "-_.:[]")?;
        let table = format!("[slurm]\nserver = \"{server}\"\n");
        asked = read(&table, Path::new("--server"))?.slurm;
        if read(&text, &path)?.slurm.is_none() {
            text = format!("{}\n\n{table}", text.trim_end()).trim_start().to_owned();
        }
    }
    let mut config = read(&text, &path)?;
    if options.follows_fabric {
        config = config.with_files(&path).map_err(|it| SetupError::Invalid(it.to_string()))?;
    }
    match (config.slurm.clone(), asked) {
        (Some(own), Some(asked)) if own.server != asked.server => {
            Err(SetupError::Invalid(format!(
                "{} has the server at {}; change it under [slurm] there, or leave --server out",
                path.display(),
                own.server
            )))
        }
        (Some(own), _) => Ok((text, config, own)),
        (None, _) => Err(SetupError::Invalid(
            "say where `berth serve` will run, as in --server ctl or --server ctl:6821".to_owned(),
        )),
    }
}

fn own_features(
    given: &[String],
    nodes: &[Description],
) -> Result<BTreeMap<String, BTreeSet<String>>, SetupError> {
    let mut by_node: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for item in given {
        let invalid = |why: String| SetupError::Invalid(format!("--feature {item:?}: {why}"));
        let (hosts, features) = (item.split_once('='))
            .ok_or_else(|| invalid("write nodes and features, as in n[1-4]=ib,nvme".to_owned()))?;
        features.split(',').try_for_each(|it| check_word("the feature", it, "-_."))?;
        for host in hostlist::expand(hosts).map_err(|error| invalid(error.to_string()))? {
            described(nodes, &host, "--feature")?;
            by_node.entry(host).or_default().extend(features.split(',').map(str::to_owned));
        }
    }
    Ok(by_node)
}
