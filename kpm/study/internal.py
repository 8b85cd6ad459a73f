"""All that plots, integrations and the app may use of a study, beyond its public interface.

It needs no torch. What does is in `kpm.study.inspection`. None of this is public.
"""

from kpm.feedback.choices import Order
from kpm.feedback.fields import OUTCOMES, Field, Symmetric
from kpm.feedback.kinds import BUILT_IN
from kpm.feedback.limit import is_past
from kpm.feedback.records import Voter
from kpm.feedback.schema import SIDES, NoReading, ResultSchema
from kpm.space.axis import Axis
from kpm.space.parameters import Array, Parameter
from kpm.space.space import Params
from kpm.study import corrections, position, summary
from kpm.study.core import Core
from kpm.study.definition.definition import Definition, storable_goal
from kpm.study.storage.history import MAX_RECORDS
from kpm.study.storage.run_lock import present
from kpm.study.study import core_of
from kpm.study.tables import cells, published, sheets
from kpm.study.tables.reader import STATUSES
