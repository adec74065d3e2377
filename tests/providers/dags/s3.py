from airflow.decorators import task
from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.providers.amazon.aws.operators.s3 import (
    S3CopyObjectOperator,
    S3CreateBucketOperator,
    S3DeleteObjectsOperator,
    S3ListOperator,
)
from airflow.providers.amazon.aws.sensors.s3 import S3KeySensor
from airflow.providers.amazon.aws.transfers.local_to_s3 import LocalFilesystemToS3Operator

from airflow import DAG

with DAG("s3"):

    @task
    def read(bucket):
        return S3Hook().read_key("copy.py", bucket)

    bucket = "{{ var.value.bucket }}"
    (
        S3CreateBucketOperator(task_id="create", bucket_name=bucket)
        >> LocalFilesystemToS3Operator(task_id="put", filename=__file__, dest_key=f"s3://{bucket}/first.py")
        >> S3KeySensor(task_id="sensor", bucket_key="first.py", bucket_name=bucket)
        >> S3CopyObjectOperator(
            task_id="copy",
            source_bucket_key=f"s3://{bucket}/first.py",
            dest_bucket_key=f"s3://{bucket}/copy.py",
        )
        >> S3DeleteObjectsOperator(task_id="delete", bucket=bucket, keys="first.py")
        >> S3ListOperator(task_id="list", bucket=bucket)
        >> read(bucket)
    )
