"""Berth on a real control plane, under the rights that ops/kubernetes grants."""
