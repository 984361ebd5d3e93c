#pragma once

#include "engine/ranks/traffic.h"
#include "harness/record/record.h"
#include "harness/targets/cluster.h"

namespace cobatch {

inline RankFigures rank_figures(const Traffic& traffic) {
  RankFigures figures{traffic.load.size(),   traffic.tokens, traffic.rows_sent,
                      traffic.rows_returned, traffic.bytes,  traffic.other_bytes,
                      traffic.most_ranks,    traffic.load,   {}};
  const Cluster* cluster = Cluster::current();
  if (cluster != nullptr && cluster->size() == figures.count)
    figures.expert_bytes.assign(cluster->loaded().bytes.begin(), cluster->loaded().bytes.end());
  return figures;
}

}  // namespace cobatch
