"""The pieces from which the formats build their JSON Schemas."""

from collections.abc import Iterable

from msgspec import Struct, inspect

from spanloom.jsonio import Json
from spanloom.rows.models import Row
from spanloom.signals import TAG_NAMES

TEXT: Json = {"type": "string"}
ANY_OBJECT: Json = {"type": "object"}
TIME: Json = {"type": ["string", "null"], "format": "date-time"}


def nullable(kind: str) -> Json:
    return {"type": [kind, "null"]}


def one_of(values: Iterable[str]) -> Json:
    return TEXT | {"enum": list(map(str, values))}


def list_of(items: Json) -> Json:
    return {"type": "array", "items": items}


def record(required: Json, **optional: Json) -> Json:
    return ANY_OBJECT | {"properties": required | optional, "required": list(required), "additionalProperties": False}


def open_record(**required: Json) -> Json:
    """An object that another specification describes in full."""
    return ANY_OBJECT | {"properties": required, "required": list(required)}


def typed(kind: str, **members: Json) -> Json:
    return record({"type": {"const": kind}, **members})


def model_schema(model: type[Struct], **instead: Json) -> Json:
    """The schema of a model. `instead` gives the schemas of fields that their types cannot describe."""
    return _schema(inspect.type_info(model), instead)


def _schema(kind: inspect.Type, instead: Json) -> Json:
    match kind:
        case inspect.Metadata(extra_json_schema=dict(given)):
            return given
        case inspect.StructType(fields=fields):
            members = {each.name: instead.get(each.name) or _schema(each.type, {}) for each in fields}
            return record({each.name: members.pop(each.name) for each in fields if each.required}, **members)
        case inspect.UnionType(types=(inner, inspect.NoneType())):
            schema = _schema(inner, {})
            return schema | nullable(schema["type"])
        case inspect.ListType(item_type=item):
            return list_of(_schema(item, {}))
        case inspect.LiteralType(values=values):
            return one_of(map(str, values))
        case inspect.EnumType(cls=members_of_enum):
            return one_of(each.value for each in members_of_enum)
    return {"type": {inspect.StrType: "string", inspect.IntType: "integer", inspect.FloatType: "number"}[type(kind)]}


def row_schema(**members: Json) -> Json:
    """The schema of a `Row` to which a format adds these members."""
    schema = model_schema(Row, tags=record(dict.fromkeys(TAG_NAMES, nullable("boolean"))))
    optional = schema["properties"]
    return record({name: optional.pop(name) for name in schema["required"]} | members, **optional)
