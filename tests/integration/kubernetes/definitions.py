"""Definitions of other projects' resources: outlines of our own, and the real ones of TFJob."""

import os
from pathlib import Path

import pytest
import yaml

ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
CLEANING = {"cleanPodPolicy": {"type": "string"}}
POLICY = CLEANING | {"schedulingPolicy": ANYTHING}
TFJOB_SPECS = {
    "kubeflow": {
        "runPolicy": {"type": "object", "properties": POLICY | {"suspend": {"type": "boolean"}}}
    },
    "kubeflow-1.6": {"runPolicy": {"type": "object", "properties": POLICY}},
    "arena": CLEANING,
}
REAL = {"real-kubeflow": "kubeflow.org_tfjobs.yaml", "real-arena": "arena_tfjobs_crd.yaml"}


def definition(api_version, kind, spec=ANYTHING, scope="Namespaced"):
    group, version = api_version.split("/")
    plural = f"{kind.lower()}s"
    schema = {"type": "object", "properties": {"spec": spec, "status": ANYTHING}}
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [served | {"schema": {"openAPIV3Schema": schema}}],
        },
    }


def tfjobs(whose):
    if whose in TFJOB_SPECS:
        spec = {"type": "object", "properties": TFJOB_SPECS[whose] | {"tfReplicaSpecs": ANYTHING}}
        return definition("kubeflow.org/v1", "TFJob", spec)
    if not (reference := os.environ.get("TRAINOPS_REFERENCE")):
        pytest.skip("TRAINOPS_REFERENCE is not set, and the real definitions are in its tfjob/")
    return yaml.load(Path(reference, "tfjob", REAL[whose]).read_text(), yaml.CSafeLoader)
