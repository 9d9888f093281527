"""The map formats by name and suffix. Importing this needs no geographic library."""

MAP_FORMATS = {"gpkg": "GPKG", "geojson": "GeoJSON", "shp": "ESRI Shapefile"}
"""Each format's name, which is also its suffix, and GDAL's name for it."""

SHAPEFILE_PARTS = (".qix", ".sbn", ".sbx", ".cpg", ".prj", ".dbf", ".shx", ".shp")
