"""Schedulers side by side, each on a fresh etcd and kube-apiserver, with nodes that have no kubelet."""
