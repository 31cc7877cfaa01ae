import networkx as nx

club = nx.karate_club_graph()
print(nx.shortest_path(club, 0, 33), nx.diameter(club), round(nx.average_clustering(club), 9))
print(sorted(nx.betweenness_centrality(club).items(), key=lambda it: -it[1])[:3])
print([sorted(it) for it in nx.community.greedy_modularity_communities(club)])
tasks = nx.DiGraph([("fetch", "build"), ("build", "test"), ("build", "docs"), ("test", "ship")])
print(list(nx.topological_sort(tasks)), nx.gnp_random_graph(20, 0.2, seed=1).number_of_edges())
