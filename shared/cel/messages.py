"""The protobuf messages through which Berth and the CEL library talk.

Of CEL's own (cel/expr/syntax.proto and checked.proto) only the fields that Berth reads are declared. The others pass
through unchanged.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, struct_pb2

_FIELDS = {
    "Opaque": "string kind 1, string text 2",
    "Device": "string driver 1, bool allowMultipleAllocations 2, map Domain attributes 3, map Domain capacity 4",
    "Envelope": "string type_url 1, Checked checked 2",
    "Checked": "repeated Empty references 2, map Typed types 3, Expr root 4",
    "Type": "Empty dyn 1, int32 primitive 3",
    "Empty": "",
    "Expr": "int64 id 2, Constant constant 3, Ident ident 4, Select select 5, Call call 6, List list 7, Map map 8, "
    "Loop loop 9",
    "Constant": "bool flag 2, int64 number 3, string text 6, bytes data 7",
    "Ident": "string name 1",
    "Select": "Expr operand 1, string field 2, bool test_only 3",
    "Call": "Expr target 1, string function 2, repeated Expr args 3",
    "List": "repeated Expr elements 1",
    "Map": "repeated Entry entries 2",
    "Entry": "Expr key 3, Expr value 4",
    "Loop": "string item 1, Expr over 2, string total 3, Expr start 4, Expr condition 5, Expr step 6, Expr result 7, "
    "string second_item 8",
}
_MAP_ENTRIES = {
    "Domain": "string key 1, google.protobuf.Struct value 2",  # CEL reads a Struct as map(string, dyn).
    "Typed": "int64 key 1, Type value 2",
}


def _field(declaration: str) -> dict[str, Any]:
    *repeated, kind, name, number = declaration.split()
    label = "LABEL_REPEATED" if repeated else "LABEL_OPTIONAL"
    typed = {"type": f"TYPE_{kind.upper()}"} if kind.islower() else {"type_name": kind}
    return {"name": name, "number": int(number), "label": label, **typed}


def _message(name: str, fields: str) -> Any:
    """A map is a repeated field of a nested message that is named after it."""
    message: dict[str, Any] = {"name": name, "field": [], "nested_type": []}
    for declaration in filter(None, fields.split(", ")):
        if declaration.startswith("map "):
            _, kind, field, _ = declaration.split()
            entry = _message(f"{field.title()}Entry", _MAP_ENTRIES[kind])
            message["nested_type"].append(entry | {"options": {"map_entry": True}})
            declaration = declaration.replace(kind, entry["name"])
        message["field"].append(_field(declaration))
    return message


POOL = descriptor_pool.Default()
POOL.Add(
    descriptor_pb2.FileDescriptorProto(
        name="berth/cel.proto",
        package="berth",
        dependency=[struct_pb2.DESCRIPTOR.name],
        message_type=[_message(name, fields) for name, fields in _FIELDS.items()],
    )
)


def _class(name: str) -> Any:
    return message_factory.GetMessageClass(POOL.FindMessageTypeByName(f"berth.{name}"))


Envelope = _class("Envelope")
Expr = _class("Expr")
Opaque = _class("Opaque")
"""A quantity, version, address or URL. The library cannot overload on message types, so they share one."""


def children(node: Any) -> list[Any]:
    if node.HasField("call"):
        return [node.call.target, *node.call.args] if node.call.HasField("target") else list(node.call.args)
    if node.HasField("select"):
        return [node.select.operand]
    if node.HasField("loop"):
        return [node.loop.over, node.loop.start, node.loop.condition, node.loop.step, node.loop.result]
    return [*node.list.elements, *(part for entry in node.map.entries for part in (entry.key, entry.value))]


def is_binding(node: Any) -> bool:
    """`cel.bind(total, start, result)`, which is a loop over nothing."""
    return bool(node.loop.item == "#unused")


def is_constant_text(node: Any) -> bool:
    return bool(node.constant.HasField("text"))
