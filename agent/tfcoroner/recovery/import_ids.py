"""The commonest types that do not import by the ID that Terraform prints, from the providers' docs.

One block that cannot be imported fails the whole plan, so these are left to a person.
"""

import re

_IMPORTED_BY = {
    "aws_api_gateway_integration": "REST_API_ID/RESOURCE_ID/HTTP_METHOD",
    "aws_api_gateway_method": "REST_API_ID/RESOURCE_ID/HTTP_METHOD",
    "aws_api_gateway_resource": "REST_API_ID/RESOURCE_ID",
    "aws_appautoscaling_policy": "NAMESPACE/RESOURCE_ID/DIMENSION/POLICY_NAME",
    "aws_appautoscaling_target": "NAMESPACE/RESOURCE_ID/DIMENSION",
    "aws_cloudwatch_event_target": "RULE_NAME/TARGET_ID",
    "aws_cloudwatch_log_stream": "LOG_GROUP_NAME:STREAM_NAME",
    "aws_db_instance": "its identifier",
    "aws_ecs_cluster": "its name",
    "aws_ecs_service": "CLUSTER_NAME/SERVICE_NAME",
    "aws_ecs_task_definition": "its ARN",
    "aws_iam_group_policy_attachment": "GROUP_NAME/POLICY_ARN",
    "aws_iam_role_policy_attachment": "ROLE_NAME/POLICY_ARN",
    "aws_iam_user_policy_attachment": "USER_NAME/POLICY_ARN",
    "aws_lambda_permission": "FUNCTION_NAME/STATEMENT_ID",
    "aws_network_acl_rule": "NETWORK_ACL_ID:RULE_NUMBER:PROTOCOL:EGRESS",
    "aws_route": "ROUTE_TABLE_ID_DESTINATION",
    "aws_route_table_association": "SUBNET_ID/ROUTE_TABLE_ID",
    "aws_security_group_rule": "GROUP_ID_TYPE_PROTOCOL_FROM_TO_SOURCE",
    "aws_volume_attachment": "DEVICE_NAME:VOLUME_ID:INSTANCE_ID",
    "google_compute_network_peering": "PROJECT/NETWORK/PEERING",
    "google_sql_user": "PROJECT/INSTANCE/NAME, with HOST before NAME for MySQL",
    "random_integer": "RESULT,MIN,MAX",
    "random_password": "the password itself",
    "time_sleep": "CREATE_DURATION,DESTROY_DURATION",
}
_GOOGLE_IAM = re.compile(r"google_\w+_iam_(?P<kind>member|binding)")
_NOT_IMPORTED = frozenset(
    {
        "azurerm_container_registry_task_schedule_run_now",
        "azurerm_log_analytics_workspace_table",
        "google_service_account_key",
        "google_storage_bucket_acl",
        "google_storage_bucket_object",
        "google_storage_object_acl",
        "local_file",
        "local_sensitive_file",
        "null_resource",
        "random_pet",
        "random_shuffle",
        "tls_private_key",
    }
)


def why_id_will_not_do(resource_type: str, printed_id: str | None) -> str | None:
    if resource_type in _NOT_IMPORTED:
        return f"{resource_type} cannot be imported, so the next apply makes it again."
    form = _IMPORTED_BY.get(resource_type)
    # Newer releases print an attachment's ID in the form that it is imported by.
    if form and form.endswith("/POLICY_ARN") and "/arn:" in (printed_id or ""):
        return None
    if iam := _GOOGLE_IAM.fullmatch(resource_type):
        form = "RESOURCE ROLE MEMBER" if iam["kind"] == "member" else "RESOURCE ROLE"
    return form and f"{resource_type} is imported by {form}. The ID that was printed may not do."
