//! Whether the container runtime has CDI.

use berth_kube_agent::runtime::lack_of_cdi;
use berth_node::Host;

use crate::rig::write;

#[test]
fn a_runtime_is_faulted_only_where_that_is_certain() {
    const OFF: Option<&str> = Some("set enable_cdi = true in /etc/c.toml");
    for (version, config, lack) in [
        ("containerd://1.6.20~ds1", "enable_cdi = true", Some("upgrade it to 1.7")),
        ("containerd://1.7.24", "# enable_cdi = true", OFF),
        ("containerd://1.7.24", "imports = []\n  enable_cdi = true # for GPUs", None),
        ("containerd://1.7.24", "imports = [\"more/*.toml\"]", None),
        ("containerd://2.1.4-k3s1", "", None),
        ("containerd://2.1.4", "enable_cdi=false", OFF),
        ("cri-o://1.22.0", "", Some("upgrade it to 1.23")),
        ("cri-o://1.34.1", "", None),
        ("", "", None),
    ] {
        let proc = tempfile::tempdir().unwrap();
        write(&proc.path().join("7/comm"), "containerd\n");
        write(&proc.path().join("7/cmdline"), "containerd\0--config=/etc/c.toml\0");
        write(&proc.path().join("7/root/etc/c.toml"), config);
        let found = lack_of_cdi(version, &Host { proc_dir: proc.path().into(), ..Host::this() });
        assert_eq!(found.is_some(), lack.is_some(), "{version} {config}: {found:?}");
        assert!(found.unwrap_or_default().contains(lack.unwrap_or_default()));
    }
}
