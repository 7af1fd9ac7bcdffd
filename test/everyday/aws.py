"""Makes one thing with boto3, or counts them: aws.py (send | launch) URL (SDK_RETRIES OWN_RETRIES | count)"""

import sys

import boto3
from botocore.client import BaseClient
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.parsers import ResponseParserError

QUEUE = "http://localhost/123456789012/orders"


def connect(service: str, url: str, retries: int, timeout: float) -> BaseClient:
    config = Config(read_timeout=timeout, retries={"mode": "standard", "total_max_attempts": retries + 1})
    return boto3.client(service, endpoint_url=url, region_name="eu-west-1", config=config,
                        aws_access_key_id="AKIAEVERYDAY", aws_secret_access_key="everyday")


def make(work: str, client: BaseClient) -> None:
    if work == "send":
        client.send_message(QueueUrl=QUEUE, MessageBody="ship ord_17")
    else:  # boto3 makes up a ClientToken for each of these calls
        client.run_instances(ImageId="ami-12c6146b", MinCount=1, MaxCount=1)


def count(work: str, client: BaseClient) -> int:
    if work == "launch":
        return len(client.describe_instances()["Reservations"])
    client.create_queue(QueueName="orders")
    return int(client.get_queue_attributes(QueueUrl=QUEUE, AttributeNames=["All"])["Attributes"]["ApproximateNumberOfMessages"])


def main(work: str, url: str, sdk_retries: str, own_retries: str = "0") -> None:
    service = "sqs" if work == "send" else "ec2"
    if sdk_retries == "count":
        print(count(work, connect(service, url, 0, 60)))
        return
    client = connect(service, url, int(sdk_retries), 2)
    for _ in range(int(own_retries) + 1):
        try:
            make(work, client)
            print("done")
            return
        except (BotoCoreError, ClientError, ResponseParserError) as error:  # EC2 expects its errors in XML
            print(error, file=sys.stderr)


main(*sys.argv[1:])
