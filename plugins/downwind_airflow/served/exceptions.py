"""`airflow.exceptions`. Those that decide a task's fate are the engine's own."""

from downwind import (
    AirflowException,
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSensorTimeout,
    AirflowSkipException,
    AirflowTaskTimeout,
    Conflict,
    DagError,
    NotFound,
    ParamValidationError,
    TaskDeferralError,
    TaskDeferralTimeout,
    TaskDeferred,
)

DagRunAlreadyExists = Conflict
DuplicateTaskIdFound = AirflowDagCycleException = AirflowTimetableInvalid = DagError
DagNotFound = DagRunNotFound = TaskNotFound = TaskInstanceNotFound = XComNotFound = NotFound


class AirflowBadRequest(AirflowException):
    pass


class AirflowConfigException(AirflowException):
    pass


class AirflowNotFoundException(AirflowException, LookupError):
    pass


class AirflowRuntimeError(Exception):
    pass


class VariableNotFound(KeyError, AirflowRuntimeError):
    """Airflow 2 raises the first of these for a missing variable, and Airflow 3 the second."""

    __str__ = Exception.__str__


class AirflowOptionalProviderFeatureException(AirflowException):
    pass


class AirflowPluginException(AirflowException):
    pass


class AirflowClusterPolicyViolation(AirflowException):
    pass


class AirflowTaskTerminated(BaseException):
    pass


class AirflowProviderDeprecationWarning(DeprecationWarning):
    deprecated_provider_since: str | None = None


class RemovedInAirflow3Warning(DeprecationWarning):
    pass


class RemovedInAirflow4Warning(DeprecationWarning):
    pass


__all__ = [
    "AirflowBadRequest",
    "AirflowClusterPolicyViolation",
    "AirflowConfigException",
    "AirflowDagCycleException",
    "AirflowException",
    "AirflowFailException",
    "AirflowNotFoundException",
    "AirflowOptionalProviderFeatureException",
    "AirflowPluginException",
    "AirflowProviderDeprecationWarning",
    "AirflowRescheduleException",
    "AirflowRuntimeError",
    "AirflowSensorTimeout",
    "AirflowSkipException",
    "AirflowTaskTerminated",
    "AirflowTaskTimeout",
    "AirflowTimetableInvalid",
    "DagNotFound",
    "DagRunAlreadyExists",
    "DagRunNotFound",
    "DuplicateTaskIdFound",
    "ParamValidationError",
    "RemovedInAirflow3Warning",
    "RemovedInAirflow4Warning",
    "TaskDeferralError",
    "TaskDeferralTimeout",
    "TaskDeferred",
    "TaskInstanceNotFound",
    "TaskNotFound",
    "XComNotFound",
]
