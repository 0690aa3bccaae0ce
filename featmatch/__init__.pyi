from . import plots as plots
from .association import associate as associate
from .association import fit_matrix_logistic as fit_matrix_logistic
from .comparison import compare as compare
from .covariance import align_covariances as align_covariances
from .model.errors import FeatmatchWarning as FeatmatchWarning
from .model.errors import InputError as InputError
from .pipeline.api import match as match
from .planning import plan as plan
from .preprocessing import preprocess as preprocess
from .readers import read as read
from .result import MatchResult as MatchResult
from .result import load as load
from .simulation import simulate as simulate
from .summaries import summarise as summarise

__version__: str
