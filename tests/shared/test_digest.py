import pickle

from berth.shared.digest import lasting_digest
from berth.shared.kube.pods import Affinity, PodSpec
from tests.support.random_cluster import FEATURES, random_cluster
from tests.support.run import read


def test_a_lasting_digest_outlives_a_snapshot_and_tells_unlike_values_apart():
    objects = read(random_cluster(3, FEATURES))
    names = list(map(lasting_digest, objects))
    assert list(map(lasting_digest, pickle.loads(pickle.dumps(objects)))) == names
    assert len(set(names)) == len(set(map(repr, objects)))


def test_a_default_that_is_spelt_out_is_the_default():
    assert lasting_digest(PodSpec(affinity=Affinity())) == lasting_digest(PodSpec())
