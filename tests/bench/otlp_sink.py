"""Takes OpenTelemetry's profiles on loopback, and prints "PID SAMPLES WHOLE" for each stack."""

import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2 as messages
from opentelemetry.proto.collector.profiles.v1development import (
    profiles_service_pb2_grpc as service,
)


class Sink(service.ProfilesServiceServicer):
    def Export(self, request, context):
        tables = request.dictionary
        aborts = {
            index
            for index, attribute in enumerate(tables.attribute_table)
            if attribute.value.string_value == "abort-marker"
        }
        for resource in request.resource_profiles:
            values = {a.key: a.value.int_value for a in resource.resource.attributes}
            profiles = (p for scope in resource.scope_profiles for p in scope.profiles)
            for sample in (sample for profile in profiles for sample in profile.samples):
                stack = tables.stack_table[sample.stack_index].location_indices
                cut = any(aborts & {*tables.location_table[i].attribute_indices} for i in stack)
                samples = len(sample.timestamps_unix_nano)
                print(values.get("process.pid", 0), samples, int(not cut), flush=True)
        return messages.ExportProfilesServiceResponse()


server = grpc.server(ThreadPoolExecutor(1))
service.add_ProfilesServiceServicer_to_server(Sink(), server)
server.add_insecure_port(sys.argv[1])
server.start()
server.wait_for_termination()
