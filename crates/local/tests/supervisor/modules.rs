//! `module load`. This needs Debian's `lmod` package.

use std::fs;

use berth_local::supervisor::*;

use crate::rig::*;

fn scripts_load_modules_that_the_submitter_did_not_export() {
    let rig = Rig::new();
    fs::create_dir(rig.path("tool")).unwrap();
    rig.write("tool/1.lua", r#"setenv("TOOL", "loaded")"#);
    for first_line in ["", "#!/bin/sh -e", "#!/usr/bin/env sh", "#!/bin/bash -eu"] {
        let text = format!("{first_line}\nmodule load tool\necho $TOOL $1 ${{0##*/}}\nexit 3");
        let program = Program::Script { text: text.into(), arguments: vec!["word".into()] };
        let mut job = Assignment { program, ..rig.job(Io::Batch, "") };
        job.environment.extend([
            ("MODULESHOME".into(), "/usr/share/lmod/lmod".into()),
            ("MODULEPATH".into(), rig.path("").into()),
            ("HOME".into(), rig.path("").into()),
        ]);
        let status = rig.run(&job).status;
        assert_eq!(
            (status, &*rig.read("log")),
            (Status::Exited(3), "loaded word job.script\n"),
            "{first_line}"
        );
        rig.supervisors.forget("job").unwrap();
    }
}

trials![ignored: scripts_load_modules_that_the_submitter_did_not_export];
