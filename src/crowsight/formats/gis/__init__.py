"""Map layers: GeoPackage, GeoJSON and Shapefile."""
