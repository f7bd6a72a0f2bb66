"""proto/competition.proto as message classes. A test checks that the two are equal.

Generated stubs would claim these names, which have no package, in protobuf's global pool. They
would then clash with the competition's own stubs in a user's program. They would also tie the
protobuf runtime to the version of their generator.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

SERVICE = "CompetitionTool"

# Keys of gRPC metadata, which are ours and not the competition's. See docs/serving.md.
CLIENT_KEY = "roadrank-client"
MODEL_KEY = "roadrank-model"
HISTORY_KEY = "roadrank-history"

# Each message's fields, in the order of their numbers.
_MESSAGES = {
    "Empty": [],
    "NameReply": ["string name"],
    "RoadPoint": ["int64 sequenceNumber", "float x", "float y"],
    "SDCTestCase": ["string testId", "repeated RoadPoint roadPoints"],
    "Oracle": ["SDCTestCase testCase", "bool hasFailed"],
    "InitializationReply": ["bool ok"],
    "PrioritizationReply": ["string testId"],
    "SelectionReply": ["string testId"],
}
# Each call's request and reply.
_CALLS = {
    "Name": ("Empty", "NameReply"),
    "Initialize": ("stream Oracle", "InitializationReply"),
    "Prioritize": ("stream SDCTestCase", "stream PrioritizationReply"),
    "Select": ("stream SDCTestCase", "stream SelectionReply"),
}


def _describe_file() -> descriptor_pb2.FileDescriptorProto:
    file = descriptor_pb2.FileDescriptorProto(name="competition.proto", syntax="proto3")
    for name, declarations in _MESSAGES.items():
        fields = [_describe_field(text, number) for number, text in enumerate(declarations, 1)]
        file.message_type.add(name=name, field=fields)
    methods = [_describe_call(name, request, reply) for name, (request, reply) in _CALLS.items()]
    file.service.add(name=SERVICE, method=methods)
    return file


def _describe_field(declaration: str, number: int) -> descriptor_pb2.FieldDescriptorProto:
    type_name, name = declaration.removeprefix("repeated ").split()
    field = descriptor_pb2.FieldDescriptorProto(name=name, json_name=name, number=number)
    is_repeated = declaration.startswith("repeated ")
    field.label = field.LABEL_REPEATED if is_repeated else field.LABEL_OPTIONAL
    if type_name in _MESSAGES:
        field.type = field.TYPE_MESSAGE
        field.type_name = f".{type_name}"
    else:
        field.type = getattr(field, f"TYPE_{type_name.upper()}")
    return field


def _describe_call(name: str, request: str, reply: str) -> descriptor_pb2.MethodDescriptorProto:
    method = descriptor_pb2.MethodDescriptorProto(
        name=name,
        input_type="." + request.removeprefix("stream "),
        output_type="." + reply.removeprefix("stream "),
    )
    # protoc leaves these unset, and not false, where there is no stream.
    if request.startswith("stream "):
        method.client_streaming = True
    if reply.startswith("stream "):
        method.server_streaming = True
    return method


FILE = _describe_file()
POOL = descriptor_pool.DescriptorPool()
POOL.Add(FILE)


def _message_class(name: str) -> Any:
    return message_factory.GetMessageClass(POOL.FindMessageTypeByName(name))


NameReply = _message_class("NameReply")
SDCTestCase = _message_class("SDCTestCase")
Oracle = _message_class("Oracle")
InitializationReply = _message_class("InitializationReply")
IdReply = _message_class("PrioritizationReply")  # a SelectionReply has the same bytes
