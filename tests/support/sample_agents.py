"""Agents, and parts of their answers, that the tests of several folders use."""

from dataclasses import dataclass

from pydantic import BaseModel
from pytest import approx

SONNET = "claude-sonnet-4-5"
SONNETS_USAGE = {"input": 1000, "output": 100, "cached": 400, "cost": approx(0.00342)}  # at $3, $0.30 and $15


class Message(BaseModel):
    role: str
    content: str


@dataclass
class Plain:
    probability: float
    model: str
    usage: object
    transcript: list


def weighted(brief, weights=None, client=None):
    return 0.5
