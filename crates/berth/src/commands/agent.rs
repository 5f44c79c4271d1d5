//! `agent`.

use std::path::PathBuf;

use berth_kube_agent::{AgentError, Options, Paths};

use super::serve::{parse_spec, prepare_process};
use crate::failure::{Exit, Failure};
use crate::output::note;

#[derive(Debug, clap::Args)]
pub struct Agent {
    /// This node's name in Kubernetes
    #[arg(long, env = "NODE_NAME", value_name = "NAME")]
    node: String,
    /// Where the ConfigMap `berth` is [default: this pod's namespace]
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// Use virtual GPUs: a machine (dgx-h100), cards (a100-40gb:2) or a saved `nvidia-smi -q -x`
    #[arg(long = "virtual", value_name = "SPEC")]
    virtual_spec: Option<String>,
    /// The kubelet's directory
    #[arg(long, value_name = "DIR", default_value = "/var/lib/kubelet")]
    kubelet_dir: PathBuf,
    /// Where the container runtime looks for CDI specs
    #[arg(long, value_name = "DIR", default_value = "/var/run/cdi")]
    cdi_dir: PathBuf,
    /// Where to keep claims and faults; the host must have it at the same path
    #[arg(long, value_name = "DIR", default_value = "/var/lib/berth-agent")]
    state_dir: PathBuf,
    /// Where the host's files can be seen
    #[arg(long, value_name = "DIR", default_value = "/proc/1/root")]
    host_root: PathBuf,
    /// Have the agent that is running here forget a GPU's faults
    #[arg(long, value_name = "GPU")]
    resume: Option<usize>,
}

impl Agent {
    pub async fn execute(self) -> Exit {
        let paths = Paths {
            kubelet: self.kubelet_dir,
            cdi: self.cdi_dir,
            state: std::path::absolute(self.state_dir)?,
            host: self.host_root,
        };
        if let Some(gpu) = self.resume {
            berth_kube_agent::resume(&paths, gpu).await.map_err(Failure::Other)?;
            note(format!("GPU {gpu} is in service"));
            return Ok(0);
        }
        let virtual_spec = parse_spec(self.virtual_spec.as_ref())?;
        prepare_process();
        let options = Options { node: self.node, namespace: self.namespace, virtual_spec, paths };
        Err(match berth_kube_agent::run(options).await {
            Err(AgentError::Virtual(error)) => error.into(),
            Err(error) => Failure::Other(error.to_string()),
        })
    }
}
