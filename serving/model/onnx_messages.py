"""Parse an ONNX file into editable protobuf messages, without the onnx package."""

from functools import cache
from typing import Any

# The fields of onnx.proto that are used here, as (number, type, is repeated). Protobuf preserves
# all others. The serving distribution has protobuf, through onnxruntime, but not onnx.
_ONNX_FIELDS: dict[str, dict[str, tuple[int, Any, bool]]] = {
    "Model": {"graph": (7, "Graph", False)},
    "Graph": {
        "node": (1, "Node", True),
        "initializer": (5, "Tensor", True),
        "input": (11, "Value", True),
        "output": (12, "Value", True),
    },
    "Node": {
        "input": (1, str, True),
        "output": (2, str, True),
        "op_type": (4, str, False),
        "attribute": (5, "Attribute", True),
    },
    "Attribute": {"g": (6, "Graph", False)},
    "Tensor": {"dims": (1, int, True), "name": (8, str, False), "raw_data": (9, bytes, False)},
    "Value": {"name": (1, str, False), "type": (2, bytes, False)},
}


def parse_model(model_bytes: bytes) -> Any:
    """Return the `ModelProto` in `model_bytes`, with the fields of `_ONNX_FIELDS`."""
    return _create_model_class().FromString(model_bytes)


@cache
def _create_model_class() -> Any:
    """Create the protobuf class of an ONNX model from `_ONNX_FIELDS`."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field_class = descriptor_pb2.FieldDescriptorProto
    scalar_types: dict[Any, Any] = {
        str: field_class.TYPE_STRING,
        int: field_class.TYPE_INT64,
        bytes: field_class.TYPE_BYTES,
    }
    file = descriptor_pb2.FileDescriptorProto(name="onnx_subset.proto")
    for message_name, fields in _ONNX_FIELDS.items():
        message = file.message_type.add(name=message_name)
        for name, (number, value_type, is_repeated) in fields.items():
            message.field.add(
                name=name,
                number=number,
                label=field_class.LABEL_REPEATED if is_repeated else field_class.LABEL_OPTIONAL,
                type=scalar_types.get(value_type, field_class.TYPE_MESSAGE),
                type_name=value_type if isinstance(value_type, str) else None,
            )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Model"))
