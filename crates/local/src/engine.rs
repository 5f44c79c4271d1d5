//! The engine as the server sees it. The work is done on another thread, since a driver call can
//! take seconds.

use std::ffi::OsString;
use std::io;

use berth_api::Check;
use berth_core::inventory::{GpuStatus, NodeSpec};
use berth_gpu::virtual_gpus::VirtualSpec;
use berth_node::{MigSwitching, Node, Settings};
use berth_server::config::{Config, GpuSelection};
use berth_server::engine::{Engine, Events, Order};
use berth_server::home::Home;
use tokio::sync::mpsc;

use crate::checks;
use crate::supervisor::Supervisors;
use crate::worker::Worker;

pub struct LocalEngine {
    nodes: Vec<(NodeSpec, Vec<GpuStatus>)>,
    checks: Vec<Check>,
    orders: mpsc::UnboundedSender<Order>,
}

impl LocalEngine {
    /// `spawner_arguments` make this program call [`crate::supervisor::spawner_main`].
    pub fn start(
        home: &Home,
        config: &Config,
        virtual_spec: Option<&VirtualSpec>,
        spawner_arguments: Vec<OsString>,
        events: Events,
    ) -> io::Result<Self> {
        let supervisors = Supervisors::new(home.runs(), spawner_arguments)?;
        let nodes = open_nodes(config, virtual_spec);
        let (orders, inbox) = mpsc::unbounded_channel();
        let engine = Self {
            nodes: nodes.iter().map(|node| (node.spec().clone(), node.statuses())).collect(),
            checks: checks::of_machine(&nodes),
            orders,
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let work = move || runtime.block_on(Worker::new(nodes, supervisors, events).run(inbox));
        std::thread::Builder::new().name("engine".into()).spawn(work)?;
        Ok(engine)
    }
}

impl Engine for LocalEngine {
    fn name(&self) -> &'static str {
        "local"
    }

    fn nodes(&self) -> Vec<(NodeSpec, Vec<GpuStatus>)> {
        self.nodes.clone()
    }

    fn checks(&self) -> Vec<Check> {
        self.checks.clone()
    }

    fn order(&self, order: Order) {
        self.orders.send(order).ok();
    }
}

/// What a server started now would find. Changes nothing.
pub fn inspect(config: &Config, virtual_spec: Option<&VirtualSpec>) -> Vec<Check> {
    checks::of_machine(&open_nodes(config, virtual_spec))
}

fn open_nodes(config: &Config, virtual_spec: Option<&VirtualSpec>) -> Vec<Node> {
    let settings = Settings {
        switch_mig_mode: match &config.gpus.switch_mig_mode {
            None => MigSwitching::Default,
            Some(GpuSelection::All(true)) => MigSwitching::All,
            Some(GpuSelection::All(false)) => MigSwitching::Never,
            Some(GpuSelection::Only(gpus)) => MigSwitching::Only(gpus.clone()),
        },
        ..Settings::default()
    };
    match virtual_spec {
        Some(spec) => spec
            .machines()
            .into_iter()
            .map(|machine| Node::from_virtual(machine, &settings))
            .collect(),
        None => vec![Node::real(&settings)],
    }
}
