"""The names that providers import from Airflow, and the paths that their classes used to have."""

from downwind_airflow.modules import alias

# What providers import
_DECORATORS = "decorators.base sdk.bases.decorator"
alias(".providers.decorators", "DecoratedOperator task_decorator_factory get_unique_task_id", _DECORATORS)
alias("downwind.plugin", "is_async_callable", "sdk.bases.decorator")
alias(".served.helpers", "SET_DURING_EXECUTION=NOTSET", "sdk.definitions._internal.types")
alias(".providers.decorators", "_SERIALIZERS=SERIALIZERS", "providers.standard.operators.python")
alias(".providers.decorators", "_SERIALIZERS=SERIALIZERS", "operators.python")
alias(".providers.decorators", "write_python_script", "providers.standard.utils.python_virtualenv")
alias(".providers.decorators", "write_python_script", "utils.python_virtualenv")
alias(".providers.bases", "BaseNotifier", "notifications.basenotifier sdk sdk.bases.notifier")
alias(".providers.bases", "BaseAsyncOperator", "sdk sdk.bases.operator")
alias(".providers.bases", "StartTriggerArgs", "triggers.base")
alias(".providers.manager", "ProvidersManager", "providers_manager")
alias(".providers.manager", "ProvidersManagerTaskRuntime=ProvidersManager", "sdk.providers_manager_runtime")
alias(".providers.reporting", "get_hook_lineage_collector NoOpCollector", "lineage.hook sdk.lineage")
alias(".providers.reporting", "Stats", "stats sdk.observability.stats")
alias("downwind", "RetryPolicy ExceptionRetryPolicy RetryRule", "sdk.definitions.retry_policy")
alias("downwind", "RetryAction RetryDecision", "sdk.definitions.retry_policy")
alias(".served.helpers", "import_string", "sdk.module_loading")
alias(
    ".served.exceptions",
    "DuplicateStateError=AirflowException ExternalDagFailedError=AirflowException "
    "ExternalTaskFailedError=AirflowException ExternalTaskGroupFailedError=AirflowException",
    "providers.standard.exceptions",
)
alias("yaml", "safe_load safe_load_all dump safe_dump YAMLError", "utils.yaml sdk.yaml")
alias("builtins", "AirflowContextDeprecationWarning=DeprecationWarning", "utils.context")
alias("getpass", "getuser", "utils.platform")
alias("socket", "getfqdn", "utils.net")
for _names, _modules in {
    "qualname iter_namespace": "utils.module_loading sdk.module_loading",
    "validate_key convert_camel_to_snake as_flattened_list": "utils.helpers",
    "DEFAULT_FORMAT_PREFIX": "utils.operator_helpers sdk.execution_time.context",
    "AIRFLOW_VAR_NAME_FORMAT_MAPPING": "utils.operator_helpers sdk.execution_time.context",
    "get_components replace_hostname_pattern": "security.utils",
    "timeout": "utils.timeout sdk.execution_time.timeout",
    "md5": "utils.hashlib_wrapper",
    "get_random_string": "utils.strings",
    "redact": "sdk.log sdk.execution_time.secrets_masker utils.log.secrets_masker",
    "renew_from_kt": "security.kerberos",
    "AirflowJsonEncoder": "utils.json",
    "MAX_XCOM_SIZE": "models.xcom",
    "patch_environ execute_in_subprocess": "utils.process_utils",
    "pod_mutation_hook": "settings",
    "add_deprecated_classes": "utils.deprecation_tools",
    "build_mime_message": "utils.email",
}.items():
    alias(".providers.utilities", _names, _modules)

# The real module also imports Airflow's database and its web server's permissions.
alias("airflow.sdk", "Asset AssetAlias AssetAll AssetAny", "providers.common.compat.assets")

# What providers have dropped
for _name, _module, _before in (
    ("PostgresOperator", "postgres.operators.postgres", "operators.postgres_operator"),
    ("SqliteOperator", "sqlite.operators.sqlite", "operators.sqlite_operator"),
    ("MySqlOperator", "mysql.operators.mysql", "operators.mysql_operator"),
    ("MsSqlOperator", "microsoft.mssql.operators.mssql", "operators.mssql_operator"),
    ("OracleOperator", "oracle.operators.oracle", "operators.oracle_operator"),
    ("JdbcOperator", "jdbc.operators.jdbc", "operators.jdbc_operator"),
    ("TrinoOperator", "trino.operators.trino", ""),
    ("VerticaOperator", "vertica.operators.vertica", "contrib.operators.vertica_operator"),
    ("SnowflakeOperator", "snowflake.operators.snowflake", "contrib.operators.snowflake_operator"),
):
    alias(".providers.removed", _name, f"providers.{_module} {_before}")
alias(".providers.removed", "SlackWebhookOperator", "contrib.operators.slack_webhook_operator")
alias(".providers.removed", "DockerOperator", "operators.docker_operator")
alias(".providers.removed", "BigQueryOperator", "contrib.operators.bigquery_operator")
alias(
    ".providers.removed",
    "BigQueryExecuteQueryOperator=BigQueryOperator",
    "providers.google.cloud.operators.bigquery",
)
alias(".providers.removed", "SlackWebhookHook", "contrib.hooks.slack_webhook_hook")

_MOVED = """
common.sql.hooks.sql | DbApiHook | hooks.dbapi hooks.dbapi_hook
common.sql.operators.sql | BaseSQLOperator SQLCheckOperator SQLValueCheckOperator | operators.sql
common.sql.operators.sql | SQLIntervalCheckOperator SQLThresholdCheckOperator | operators.sql
common.sql.operators.sql | SQLColumnCheckOperator SQLTableCheckOperator | operators.sql
common.sql.operators.sql | BranchSQLOperator | operators.sql
common.sql.operators.sql | BranchSqlOperator=BranchSQLOperator | operators.sql_branch_operator
common.sql.operators.sql | CheckOperator=SQLCheckOperator | operators.check_operator
common.sql.operators.sql | ValueCheckOperator=SQLValueCheckOperator | operators.check_operator
common.sql.operators.sql | IntervalCheckOperator=SQLIntervalCheckOperator | operators.check_operator
common.sql.operators.sql | ThresholdCheckOperator=SQLThresholdCheckOperator | operators.check_operator
common.sql.operators.generic_transfer | GenericTransfer | operators.generic_transfer
common.sql.sensors.sql | SqlSensor | sensors.sql sensors.sql_sensor operators.sensors
postgres.hooks.postgres | PostgresHook | hooks.postgres_hook hooks
sqlite.hooks.sqlite | SqliteHook | hooks.sqlite_hook hooks
mysql.hooks.mysql | MySqlHook | hooks.mysql_hook hooks
microsoft.mssql.hooks.mssql | MsSqlHook | hooks.mssql_hook hooks
oracle.hooks.oracle | OracleHook | hooks.oracle_hook hooks
jdbc.hooks.jdbc | JdbcHook | hooks.jdbc_hook
presto.hooks.presto | PrestoHook | hooks.presto_hook
snowflake.hooks.snowflake | SnowflakeHook | contrib.hooks.snowflake_hook
mongo.hooks.mongo | MongoHook | contrib.hooks.mongo_hook
redis.hooks.redis | RedisHook | contrib.hooks.redis_hook
http.hooks.http | HttpHook | hooks.http_hook hooks
http.operators.http | SimpleHttpOperator=HttpOperator | operators.http_operator providers.http.operators.http
http.sensors.http | HttpSensor | sensors.http_sensor operators.sensors
ftp.hooks.ftp | FTPHook FTPSHook | contrib.hooks.ftp_hook
ftp.sensors.ftp | FTPSensor FTPSSensor | contrib.sensors.ftp_sensor
ssh.hooks.ssh | SSHHook | contrib.hooks.ssh_hook
ssh.operators.ssh | SSHOperator | contrib.operators.ssh_operator
sftp.hooks.sftp | SFTPHook | contrib.hooks.sftp_hook
sftp.operators.sftp | SFTPOperator SFTPOperation | contrib.operators.sftp_operator
sftp.sensors.sftp | SFTPSensor | contrib.sensors.sftp_sensor
slack.hooks.slack | SlackHook | hooks.slack_hook
slack.operators.slack | SlackAPIOperator SlackAPIPostOperator | operators.slack_operator
docker.hooks.docker | DockerHook | hooks.docker_hook
cncf.kubernetes.operators.pod | KubernetesPodOperator | contrib.operators.kubernetes_pod_operator
cncf.kubernetes.operators.pod | KubernetesPodOperator | providers.cncf.kubernetes.operators.kubernetes_pod
cncf.kubernetes.secret | Secret | kubernetes.secret contrib.kubernetes.secret
apache.hive.hooks.hive | HiveCliHook HiveMetastoreHook HiveServer2Hook | hooks.hive_hooks
apache.hive.operators.hive | HiveOperator | operators.hive_operator
apache.spark.operators.spark_submit | SparkSubmitOperator | contrib.operators.spark_submit_operator
amazon.aws.hooks.s3 | S3Hook | hooks.S3_hook hooks
amazon.aws.hooks.base_aws | AwsHook=AwsBaseHook | contrib.hooks.aws_hook
amazon.aws.sensors.s3 | S3KeySensor | sensors.s3_key_sensor operators.sensors
amazon.aws.sensors.s3 | S3KeySensor | providers.amazon.aws.sensors.s3_key
amazon.aws.operators.s3 | S3FileTransformOperator | operators.s3_file_transform_operator
amazon.aws.operators.s3 | S3ListOperator | contrib.operators.s3_list_operator
amazon.aws.operators.s3 | S3CopyObjectOperator | contrib.operators.s3_copy_object_operator
amazon.aws.operators.s3 | S3DeleteObjectsOperator | contrib.operators.s3_delete_objects_operator
amazon.aws.operators.sns | SnsPublishOperator | contrib.operators.sns_publish_operator
amazon.aws.operators.athena | AWSAthenaOperator=AthenaOperator | contrib.operators.aws_athena_operator
google.cloud.hooks.bigquery | BigQueryHook | contrib.hooks.bigquery_hook
google.cloud.hooks.gcs | GoogleCloudStorageHook=GCSHook | contrib.hooks.gcs_hook
google.cloud.operators.bigquery | BigQueryCheckOperator | contrib.operators.bigquery_check_operator
google.cloud.operators.bigquery | BigQueryValueCheckOperator | contrib.operators.bigquery_check_operator
"""
"""Each line: a module under `airflow.providers`, names in it, and the modules that used to have them."""
for _line in _MOVED.strip().splitlines():
    _module, _names, _modules = _line.split(" | ")
    alias(f"airflow.providers.{_module}", _names, _modules)
