// Package e2e tests the built program against a real etcd and kube-apiserver, installed from
// config/ with its RBAC and admission policy. Commits are made by the real git, gpg and ssh-keygen.
//
// Agents run with --root on directories. Those never need a drain or a reboot, so the tests of
// drains run the agent's decisions on a made-up host; test/lab does them on real nodes.
package e2e
