//! Berth's own jobs on Kubernetes: the BerthJob resource, its controller and its client.
