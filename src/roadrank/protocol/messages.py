"""proto/competition.proto as message classes; a test holds the two equal.

Generated stubs would claim these package-less names in protobuf's global pool, and so clash with the competition's own
stubs in a user's program. They would also tie the protobuf runtime to the version of their generator.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

SERVICE = "CompetitionTool"
CLIENT_KEY = "roadrank-client"
MODEL_KEY = "roadrank-model"
HISTORY_KEY = "roadrank-history"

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
_CALLS = {
    "Name": ("Empty", "NameReply"),
    "Initialize": ("stream Oracle", "InitializationReply"),
    "Prioritize": ("stream SDCTestCase", "stream PrioritizationReply"),
    "Select": ("stream SDCTestCase", "stream SelectionReply"),
}


def _describe() -> descriptor_pb2.FileDescriptorProto:
    file = descriptor_pb2.FileDescriptorProto(name="competition.proto", syntax="proto3")
    for message_name, declarations in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, declaration in enumerate(declarations, 1):
            *repeated, kind, name = declaration.split()
            field = message.field.add(name=name, json_name=name, number=number)
            field.label = field.LABEL_REPEATED if repeated else field.LABEL_OPTIONAL
            field.type = getattr(field, f"TYPE_{kind.upper()}", field.TYPE_MESSAGE)
            if field.type == field.TYPE_MESSAGE:
                field.type_name = f".{kind}"
    service = file.service.add(name=SERVICE)
    for name, (request, reply) in _CALLS.items():
        service.method.add(
            name=name,
            input_type=f".{request.split()[-1]}",
            output_type=f".{reply.split()[-1]}",
            client_streaming=request.startswith("stream") or None,
            server_streaming=reply.startswith("stream") or None,
        )
    return file


FILE = _describe()
POOL = descriptor_pool.DescriptorPool()
POOL.Add(FILE)


def _message(name: str) -> Any:
    return message_factory.GetMessageClass(POOL.FindMessageTypeByName(name))


NameReply = _message("NameReply")
SDCTestCase = _message("SDCTestCase")
Oracle = _message("Oracle")
InitializationReply = _message("InitializationReply")
IdReply = _message("PrioritizationReply")  # a SelectionReply has the same bytes
