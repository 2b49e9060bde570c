from .explorer import Explorer as Explorer
from .panels import ConceptPanel as ConceptPanel
from .panels import Disk as Disk
from .panels import ImagePanel as ImagePanel
from .panels import InterventionPanel as InterventionPanel
from .panels import ModelPanel as ModelPanel
from .playground import ConePlayground as ConePlayground
from .session import Session as Session
