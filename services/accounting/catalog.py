"""The policy objects that accounting has heard of, by kind and name."""

from collections import defaultdict
from typing import TypeVar, cast

from berth.shared.kube import KINDS
from berth.shared.kube.meta import Key, Object, split_key

Kind = TypeVar("Kind", bound=Object)


class Catalog:
    def __init__(self) -> None:
        self._objects: defaultdict[tuple[type, str], dict[str, Object]] = defaultdict(dict)

    def put(self, item: Object) -> None:
        self._objects[type(item), item.metadata.namespace][item.metadata.name] = item

    def remove(self, key: Key, uid: str) -> None:
        kind, namespace, name = split_key(key)
        by_name = self._objects[KINDS[kind], namespace]
        if name in by_name and uid in ("", by_name[name].metadata.uid):
            del by_name[name]
        if not by_name:
            del self._objects[KINDS[kind], namespace]

    def all(self, kind: type[Kind], namespace: str = "") -> dict[str, Kind]:
        return cast(dict[str, Kind], self._objects.get((kind, namespace), {}))
